#!/usr/bin/env bash
# Data and real servers for the jobs by which the account of a run's time and the advice are tested. It works in the
# present directory, which both ends of a lab share.
#
# usage: jobs.sh files DIR COUNT BYTES       small files that do not compress
#        jobs.sh text FILE BYTES             C headers, as much as is asked for
#        jobs.sh submodules DIR COUNT        a git repository that has so many, on the host `lab`
#        jobs.sh history DIR COMMITS BYTES   one whose commits each replace a file of that size
#        jobs.sh serve http|webdav|rest      this directory on port 80, 8080 or 8000, until it is ended
#        jobs.sh serve postgres|mariadb TABLES ROWS   the database `shop`, for the user `shop`
set -euo pipefail

git() { command git -c user.name=lab -c user.email=lab@example.org -c init.defaultBranch=main "$@"; }

files() {
  mkdir -p "$1"
  head -c $(($2 * $3)) /dev/urandom | split -b "$3" -d -a 3 - "$1/"
}

text() {
  : >"$1"
  while (($(stat -c %s "$1") < $2)); do cat /usr/include/*.h /usr/include/linux/*.h >>"$1"; done
  truncate -s "$2" "$1"
}

submodules() {
  git init -q "$1.part" && git -C "$1.part" commit -q --allow-empty -m part
  git init -q "$1"
  local part commit
  commit=$(git -C "$1.part" rev-parse HEAD)
  for part in $(seq "$2"); do
    printf '[submodule "%s"]\npath = %s\nurl = lab:%s\n' "$part" "$part" "$PWD/$1.part" >>"$1/.gitmodules"
    git -C "$1" update-index --add --cacheinfo "160000,$commit,$part"
  done
  git -C "$1" add .gitmodules && git -C "$1" commit -q -m parts
}

history() {
  git init -q "$1"
  for _ in $(seq "$2"); do
    head -c "$3" /dev/urandom >"$1/file"
    git -C "$1" add file && git -C "$1" commit -q -m change
  done
}

serve_http() {
  cat >nginx.conf <<END
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; log_not_found off; gzip on; gzip_types *; gzip_comp_level 4;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  server { listen 80; root "$PWD"; autoindex on; }
}
END
  PATH=$PATH:/usr/sbin exec nginx -e stderr -p "$PWD" -c nginx.conf
}

serve_webdav() { exec rclone -q --config rclone.conf serve webdav --addr :8080 .; }
serve_rest() { exec rclone -q --config rclone.conf serve restic --addr :8000 .; }

# Prints the statements that make TABLES tables. The first gets ROWS rows from the table or function NUMBERS.
tables() {
  seq -f 'create table t%.0f (id int primary key, note text);' "$1"
  echo "insert into t1 select seq, concat('order ', seq, ' was paid, packed and sent to the usual address') from $2;"
}

# It refuses to run as root, so it gets a user namespace in which it is somebody else.
serve_postgres() {
  local bin as_user=(unshare --map-user=65534 --map-group=65534)
  bin=$(dirname "$(find /usr/lib/postgresql -name initdb | sort -V | tail -n 1)")
  "${as_user[@]}" "$bin/initdb" --no-sync --locale=C -U shop -A trust -D postgres >initdb.log
  echo 'host all all all trust' >>postgres/pg_hba.conf
  echo 'create database shop' | "${as_user[@]}" "$bin/postgres" --single -F -D postgres postgres >single.log 2>&1
  tables "$1" "generate_series(1, $2) seq" | "${as_user[@]}" "$bin/postgres" --single -F -D postgres shop >single.log 2>&1
  exec "${as_user[@]}" "$bin/postgres" -F -D postgres -h '*' -k '' -c log_min_messages=panic \
    -c dynamic_shared_memory_type=mmap
}

serve_mariadb() {
  mkdir mariadb
  { echo 'create database shop;' && echo 'use shop;' && tables "$1" "seq_1_to_$2"; } >tables.sql
  PATH=$PATH:/usr/sbin exec mariadbd --no-defaults --user="$(id -un)" --datadir="$PWD/mariadb" --skip-grant-tables \
    --skip-name-resolve --skip-innodb --default-storage-engine=myisam --socket=socket --init-file="$PWD/tables.sql" \
    --log-error="$PWD/mariadb.log"
}

case ${1-} in
  files | text | submodules | history) "$@" ;;
  serve) "serve_$2" "${@:3}" ;;
  *) echo "$0: see its first lines for how to call it" >&2 && exit 2 ;;
esac
