#!/bin/sh
# Lays out the image's filesystem: localpool, what packages.txt lists, and their shared libraries.
# Usage: rootfs.sh LOCALPOOL_BINARY DIRECTORY
set -eu
binary=$1 root=$2
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
umask 022

add_program() {
    install -D "$1" "$root$2"
    libraries=$(ldd "$1")
    case $libraries in *"not found"*)
        echo "$1 lacks a library: $libraries" >&2
        exit 1
    esac
    for library in $(echo "$libraries" | grep -o '/[^ ]*'); do
        [ -e "$root$library" ] || install -D "$library" "$root$library"
    done
}

add_program "$binary" /usr/local/bin/localpool
while read -r package items; do
    case $package in "" | "#"*) continue ;; esac
    for item in $items "/usr/share/doc/$package/copyright"; do
        case $item in
            /*) [ ! -e "$item" ] || install -D -m 644 "$item" "$root$item" ;;
            *)
                program=$(command -v "$item") || { echo "$item is missing: install $package" >&2; exit 1; }
                add_program "$program" "/usr/sbin/$item"
                ;;
        esac
    done
done <"$(dirname "$0")/packages.txt"

install -d "$root/etc"
install -d -m 1777 "$root/tmp"
# e2fsprogs reads this to refuse work on a mounted filesystem.
ln -s /proc/self/mounts "$root/etc/mtab"
