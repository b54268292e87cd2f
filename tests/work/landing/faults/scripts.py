"""The shell scripts that stand between the daemon and git, the gate and the filter."""

# At the place that a trap names, one script reports its process id, and waits to be released.
SPRING = """#!/bin/sh
[ -e {traps}/$1 ] && mv {traps}/$1 {traps}/held 2> /dev/null || exit 0
echo $2 > {traps}/pid && mv {traps}/pid {traps}/sprung
while [ -e {traps}/held ]; do sleep 0.01; done
"""
GIT = """#!/bin/sh
for word; do case $word in -*|*=*|/*) ;; *) step=$word; break;; esac; done
case "$step $*" in
  read-tree*rhizo-move*) step=stage;;
  update-ref*--stdin) step=move-ref; exec 8>> {folder}/rewrite-lock; flock 8;;
  clean*) rmdir {traps}/race 2> /dev/null && {folder}/person commit;;
esac
{folder}/spring before-$step $$; {git} "$@"; code=$?; {folder}/spring after-$step $$; exit $code
"""
# It records the tree that it saw, in a store of its own, since the repository's disk may be full.
GATE = """#!/bin/sh
exec 9>> {folder}/gate-lock; flock -n 9 || echo overlap >> {folder}/overlaps
{folder}/spring before-gate $$
for left in pairs/*.left; do [ -e "${{left%left}}right" ] && echo "$left is red" && exit 1; done
tracked=$({git} ls-tree -r --name-only HEAD)
export GIT_INDEX_FILE={folder}/index.$$ GIT_DIR={folder}/gate.git GIT_WORK_TREE=$PWD
{git} add --all && echo "$tracked" | {git} update-index --add --stdin
{git} write-tree >> {folder}/passed; rm $GIT_INDEX_FILE
{folder}/spring after-gate $$
"""
FILTER = """#!/bin/sh
dd bs=1 count=3 2> /dev/null
case $GIT_INDEX_FILE in *rhizo-move*) {folder}/spring filter $$;; esac
cat
"""
REF_HOOK = """#!/bin/sh
grep -q refs/heads/main && [ $1 = prepared -a -z "$PERSON" ] || exit 0
{folder}/spring ref-locked $$
"""
# `git reset` changes the files before it locks the branch, so it is kept apart from any update.
PERSON = """#!/bin/sh
exec 9>> {folder}/person-lock; flock 9; cd {shop}; mkdir -p person; export PERSON=1
case $1 in
  commit)
    echo $$ >> person/diary
    {git} add person/diary && {git} commit -qm person && echo >> {folder}/commits;;
  leak)
    echo "secret of $2" > person/$2
    {git} add person/$2 && {git} commit -qm leak person/$2 && {git} log -1 --format=%H person/$2;;
  amend)
    echo "nothing in $2" > person/$2
    GIT_EDITOR="test $3 = \\$({git} rev-parse HEAD) #" {git} commit -q --amend person/$2 && exit
    echo "secret of $2" > person/$2; exit 1;;
  reset)
    {git} checkout -q HEAD -- person/diary
    flock -n {folder}/rewrite-lock {git} reset -q --keep $2;;
esac
"""

BY_NAME = {
    "spring": SPRING,
    "bin/git": GIT,
    "gate": GATE,
    "filter": FILTER,
    "work/shop/.git/hooks/reference-transaction": REF_HOOK,
    "person": PERSON,
}
