/* Writes a certificate's subject as Java does, in the form of RFC 2253, because an x509 ACL matches
 * by exact text and may have come from ZooKeeper. OpenSSL's own form has other keywords and
 * escapes. No two subjects get the same text unless they differ only in how their strings are
 * encoded. */
#include "parts.h"

#include <string.h>

static const char *keyword_of(const ASN1_OBJECT *type)
{
    static const struct {
        int nid;
        const char *keyword;
    } keywords[] = {{NID_commonName, "CN"},
                    {NID_countryName, "C"},
                    {NID_localityName, "L"},
                    {NID_stateOrProvinceName, "ST"},
                    {NID_organizationName, "O"},
                    {NID_organizationalUnitName, "OU"},
                    {NID_streetAddress, "STREET"},
                    {NID_domainComponent, "DC"},
                    {NID_userId, "UID"}};
    for (size_t i = 0; i < sizeof keywords / sizeof keywords[0]; i++) {
        if (OBJ_obj2nid(type) == keywords[i].nid) {
            return keywords[i].keyword;
        }
    }
    return NULL;
}

static bool put_text(BIO *out, const char *keyword, const ASN1_STRING *value)
{
    unsigned char *text = NULL;
    int size = ASN1_STRING_to_UTF8(&text, value);
    int end = size;
    while (end > 0 && text[end - 1] == ' ') {
        end--;
    }
    bool ok = size >= 0 && BIO_printf(out, "%s=", keyword) > 0;
    bool is_leading = true;
    for (int i = 0; ok && i < size; i++) {
        is_leading = is_leading && text[i] == ' ';
        bool is_special = is_leading || i >= end || strchr(",=+<>#;\"\\", text[i]) != NULL;
        ok = text[i] == '\0' ? BIO_puts(out, "\\00") > 0
                             : BIO_printf(out, "%s%c", is_special ? "\\" : "", text[i]) > 0;
    }
    OPENSSL_free(text);
    return ok;
}

/* An attribute with no keyword is written as its number and its DER in hex. */
static bool put_encoded(BIO *out, const ASN1_OBJECT *type, const ASN1_STRING *value)
{
    char number[128];
    int digits = OBJ_obj2txt(number, sizeof number, type, 1);
    unsigned char *der = NULL;
    int size = i2d_ASN1_PRINTABLE(value, &der);
    bool ok = digits > 0 && digits < (int)sizeof number && size > 0 &&
              BIO_printf(out, "%s=#", number) > 0;
    for (int i = 0; ok && i < size; i++) {
        ok = BIO_printf(out, "%02x", der[i]) > 0;
    }
    OPENSSL_free(der);
    return ok;
}

static bool put_attribute(BIO *out, const X509_NAME_ENTRY *entry)
{
    const ASN1_OBJECT *type = X509_NAME_ENTRY_get_object(entry);
    const ASN1_STRING *value = X509_NAME_ENTRY_get_data(entry);
    const char *keyword = keyword_of(type);
    return keyword != NULL ? put_text(out, keyword, value) : put_encoded(out, type, value);
}

static int set_of(const X509_NAME *name, int index)
{
    return X509_NAME_ENTRY_set(X509_NAME_get_entry(name, index));
}

/* The sets of attributes go last first. Those of one set keep their order, joined by "+". */
bool tls_subject(const X509 *certificate, char id[ZAB_ID_MAX])
{
    const X509_NAME *name = X509_get_subject_name(certificate);
    BIO *out = BIO_new(BIO_s_mem());
    bool ok = out != NULL;
    for (int end = X509_NAME_entry_count(name), start; ok && end > 0; end = start) {
        start = end - 1;
        while (start > 0 && set_of(name, start - 1) == set_of(name, start)) {
            start--;
        }
        for (int i = start; ok && i < end; i++) {
            ok = put_attribute(out, X509_NAME_get_entry(name, i)) &&
                 BIO_puts(out, i + 1 < end ? "+" : ",") > 0;
        }
    }
    int size = ok && BIO_pending(out) <= ZAB_ID_MAX ? BIO_read(out, id, ZAB_ID_MAX) : 0;
    BIO_free(out);
    if (size <= 0) {
        return false;
    }
    id[size - 1] = '\0'; /* in place of the last comma */
    return true;
}
