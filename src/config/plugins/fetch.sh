# Fetches URL at REF, and lists FOLDER of it, or only FILE there. Nothing is checked out, so no
# filter or attribute applies, and vouchsafe judges every name before a file is made from it.
set -eu
url=$1 ref=$2 folder=$3 most=$4 file=$5
cd "$(dirname "$0")"
ulimit -f 262144
export LC_ALL=C GIT_DIR=repository GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL="${url%%:*}"
export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_NO_REPLACE_OBJECTS=1

git init --quiet --bare --template=
fetch() {
    git -c fetch.unpackLimit=1 -c gc.auto=0 -c maintenance.auto=false -c core.hooksPath=/dev/null \
        fetch --quiet --no-tags --no-recurse-submodules "$@" -- "$url" "$ref"
}
if ! fetch --depth=1 2>errors; then
    grep -q 'dumb http' errors || { cat errors >&2; exit 1; }
    fetch
fi
git rev-parse --verify --quiet 'FETCH_HEAD^{commit}' >commit
[ "$(git cat-file -t "FETCH_HEAD:$folder")" = tree ] || { echo "no folder $folder" >&2; exit 1; }

list() { git -c core.quotePath=false ls-tree -l "$@" "FETCH_HEAD:$folder"; }
if [ -n "$file" ]; then list | grep -iF $'\t'"$file"; else list -r; fi |
    cut -b -2048 | head -n "$most" >listing
cut -d ' ' -f 3 listing | git cat-file --batch=blob >blobs
