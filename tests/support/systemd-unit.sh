#!/usr/bin/env bash
# Runs an instance of nagle@.service where no systemd runs: its ExecStart, under the unit's capabilities.
# A stand-in for systemctl gives MAIN_PID for that service.
# usage: systemd-unit.sh UNIT_FILE INSTANCE MAIN_PID
set -euo pipefail
unit=$1

# Prints a setting as systemd would expand it. The unit's quoting means the same to a shell.
setting() { sed -n "/^$1=/ { s/^$1=//; s/%i/$2/g; s/[$][$]/\$/g; p }" "$unit"; }

stand_in=$(mktemp --directory)
cat >"$stand_in/systemctl" <<END
#!/bin/sh
if [ "\$*" = 'show --property=MainPID --value -- $2.service' ]; then echo $3; else echo 0; fi
END
chmod +x "$stand_in/systemctl"

capabilities=$(setting CapabilityBoundingSet "$2" | sed 's/ *CAP_/,+/g')
confined=(env --ignore-environment "PATH=$stand_in:$PATH" setpriv --no-new-privs "--bounding-set=-all${capabilities,,}")
exec "${confined[@]}" sh -c "exec $(setting ExecStart "$2")"
