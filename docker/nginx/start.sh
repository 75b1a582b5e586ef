#!/bin/sh
# Start nginx with the service's upload limit. nginx cannot read sizes such as 100MB or 64MiB.
set -eu
limit=$(echo "$FCOS_MAX_UPLOAD_BYTES" | tr -d ' bB' | tr kmgI KMGi | numfmt --from=auto --round=down)
sed "s/@UPLOAD_LIMIT@/$limit/" "$(dirname "$0")/nginx.conf" >/tmp/nginx.conf
exec nginx -e stderr -c /tmp/nginx.conf -g 'daemon off;'
