/* Finds the members of an ensemble, and how each of them is. */
#ifndef ZABCTL_SURVEY_H
#define ZABCTL_SURVEY_H

#include "members.h"
#include "probe.h"

typedef struct survey {
    probe rows[SERVERS_MAX];
    size_t count;
    size_t named_count; /* of the servers given */
    probe first;        /* of those; it need not be a member */
    membership members; /* none if no session could read them */
    bool partial;       /* there may be members that it lacks */
    /* The gloomiest view of any member that serves. With no voters, nobody could tell. */
    headcount voters;
} survey;

int take_survey(survey *out, const request *asked);

#endif
