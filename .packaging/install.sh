#!/bin/sh
# `make install` and `make uninstall`, which set the variables. Both walk one list, and neither
# writes to the checkout.
set -eu
action=$1
umask 022

check_folder() {
    case $2 in
    *[\$\;\\\"]* | *[[:cntrl:]]*)
        cause='hold no $ ; \ " or control character, which pkg-config or CMake would misread'
        ;;
    /*) return ;;
    *) cause='be an absolute path' ;;
    esac
    printf '%s must %s\n' "$1" "$cause" >&2
    exit 1
}

# A folder as zab.pc spells it: under ${prefix} if it can be, so that the tree may move.
for_pkg_config() {
    case $1 in
    "$PREFIX"/*) set -- "\${prefix}${1#"$PREFIX"}" ;;
    esac
    printf '%s\n' "$1" | sed "s/[ '#]/\\\\&/g"
}

# Prints a template with each @NAME@ replaced by that variable, to the letter.
fill() {
    awk '{
        while (match($0, /@[A-Z_]+@/)) {
            printf "%s%s", substr($0, 1, RSTART - 1), ENVIRON[substr($0, RSTART + 1, RLENGTH - 2)]
            $0 = substr($0, RSTART + RLENGTH)
        }
        print
    }' "$1"
}

# Usage: place HOW SOURCE TARGET
place() {
    target=$DESTDIR$3
    printf '%s %s\n' "$action" "$target"
    # First, so that a running program keeps the file that it has mapped.
    rm -f -- "$target"
    [ "$action" = install ] || return 0
    mkdir -p -- "${target%/*}"
    case $1 in
    program) install -m 755 -- "$2" "$target" ;;
    data) install -m 644 -- "$2" "$target" ;;
    template) fill "$2" >"$target" ;;
    link) ln -s -- "$2" "$target" ;;
    esac
}

check_folder PREFIX "${PREFIX:-/}"
check_folder BINDIR "$BINDIR"
check_folder LIBDIR "$LIBDIR"
check_folder INCLUDEDIR "$INCLUDEDIR"
check_folder MANDIR "$MANDIR"
check_folder DOCDIR "$DOCDIR"
check_folder PKGCONFIGDIR "$PKGCONFIGDIR"
check_folder CMAKEDIR "$CMAKEDIR"
PC_PREFIX=$(for_pkg_config "${PREFIX%/}")
PC_LIBDIR=$(for_pkg_config "$LIBDIR")
PC_INCLUDEDIR=$(for_pkg_config "$INCLUDEDIR")
export PC_PREFIX PC_LIBDIR PC_INCLUDEDIR

for header in include/zab/*.h; do
    place data "$header" "$INCLUDEDIR/${header#include/}"
done
place data "$BUILD/libzab.a" "$LIBDIR/libzab.a"
place program "$BUILD/libzab.so" "$LIBDIR/libzab.so.$VERSION"
place link "libzab.so.$VERSION" "$LIBDIR/libzab.so.$ABI"
place link "libzab.so.$ABI" "$LIBDIR/libzab.so"
place template .packaging/zab.pc.in "$PKGCONFIGDIR/zab.pc"
for file in zab-config.cmake zab-config-version.cmake; do
    place template ".packaging/$file.in" "$CMAKEDIR/$file"
done
for program in $PROGRAMS; do
    place program "$BUILD/$program" "$BINDIR/$program"
    place template "examples/$program/$program.1.in" "$MANDIR/man1/$program.1"
done
for page in docs/*; do
    place data "$page" "$DOCDIR/${page#docs/}"
done

if [ "$action" = uninstall ]; then
    for folder in "$DESTDIR$INCLUDEDIR/zab" "$DESTDIR$CMAKEDIR" "$DESTDIR$DOCDIR"; do
        [ ! -d "$folder" ] || [ -n "$(ls -A -- "$folder")" ] || rmdir -- "$folder"
    done
fi
