"""The shell scripts that stand between the daemon and git, the gate and the filter."""

# At the place that a trap names, one script reports its process id, and waits to be released.
SPRING = """#!/bin/sh
[ -e {traps}/$1 ] && mv {traps}/$1 {traps}/held 2> /dev/null || exit 0
echo $2 $1 > {traps}/pid && mv {traps}/pid {traps}/sprung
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
# A line of `runs` has that tree, the tree of the commit beneath the changes, and a file of each.
GATE = """#!/bin/sh
exec 9>> {folder}/gate-lock; flock -n 9 || echo overlap >> {folder}/overlaps
base=$({git} merge-base main HEAD)
changes="$({git} rev-parse $base:) $({git} diff-tree -r --name-only $base HEAD -- new)"
tracked=$({git} ls-tree -r --name-only HEAD)
export GIT_INDEX_FILE={folder}/index.$$ GIT_DIR={folder}/gate.git GIT_WORK_TREE=$PWD
{git} add --all && echo "$tracked" | {git} update-index --add --stdin
tree=$({git} write-tree); rm $GIT_INDEX_FILE
echo $tree $changes >> {folder}/runs
{folder}/spring before-gate $$
red=$(grep -lsx red person/lamp red/*)
for left in pairs/*.left; do [ -e "${{left%left}}right" ] && red=$left; done
if [ "$red" ]; then echo "$red is red"; verdict=failed; else verdict=passed; fi
echo $tree >> {folder}/$verdict
{folder}/spring after-gate $$
[ $verdict = passed ]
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
    # A daemon that was killed just after a move has not refreshed the index's file times.
    {git} update-index -q --refresh > /dev/null
    flock -n {folder}/rewrite-lock {git} reset -q --keep $2;;
esac
"""

# In a drill, a place is also named for the queue's action, and counted. Many traps are set at once,
# so the scripts that come to one take turns.
DRILL_SPRING = """#!/bin/sh
cd {traps}; place=$1
if [ $1 != planning ]; then
  {{ read action < action; }} 2> /dev/null || exit 0
  case $1 in reported-*) ;; *)
    {{ read count < counts/$1; echo $((count += 1)) > counts/$1; }} 2> /dev/null
    place=$action.$1.$count;;
  esac
  echo $place >> steps
fi
[ -e $place ] || exit 0
exec 7>> lock; flock 7
[ $1 = planning -o -e action ] && mv $place held 2> /dev/null || exit 0
echo $2 $place > pid && mv pid sprung
while [ -e held ]; do sleep 0.01; done
"""
COPY_DATABASE = """#!/bin/sh
rm -rf {folder}/database; mkdir {folder}/database; cp -p {data}/local.db* {folder}/database
"""

FOR_DRILLS = {"spring": DRILL_SPRING, "copy-database": COPY_DATABASE}
BY_NAME = {
    "spring": SPRING,
    "bin/git": GIT,
    "gate": GATE,
    "filter": FILTER,
    "work/shop/.git/hooks/reference-transaction": REF_HOOK,
    "person": PERSON,
}
