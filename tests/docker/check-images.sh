#!/bin/sh
# Build the images with no Docker engine and no image registry, and try them out.
# Run as root, with Debian's buildah and debootstrap: tests/docker/check-images.sh [cpu] [gpu]
set -eu
cd "$(dirname "$0")/../.."
[ $# -gt 0 ] || set -- cpu gpu
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker

work=$(mktemp -d)
buildah() { command buildah --storage-driver vfs --root "$work/store" --runroot "$work/run" "$@"; }
inside() { buildah run "$container" "$@"; }
fail() { echo "FAILED: $*" >&2; exit 1; }
stop() { [ ! -s "$work/out/pid" ] || kill "$(cat "$work/out/pid")" || true; rm -f "$work/out/pid"; wait; }
trap 'stop; rm -rf --one-file-system "$work"' EXIT
trap 'exit 130' INT TERM
mkdir -m 777 "$work/out"

debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$work/base" >/dev/null
rm "$work"/base/var/cache/apt/archives/*.deb
container=$(buildah from scratch)
buildah add -q "$container" "$work/base" /
buildah commit -q --rm "$container" base
echo "base: $(du -sm "$work/base" | cut -f1) MiB"

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
for target in "$@"; do
    # buildah 1.28 overlooks an argument's default when it works out which stages it needs.
    buildah build --pull-never -f docker/Dockerfile --target "$target" \
        --build-arg BASE=localhost/base --build-arg MODEL=bundled \
        --volume /etc/ssl/certs:/etc/ssl/certs:ro -t "fcos:$target" .
    container=$(buildah from "localhost/fcos:$target")
    files=$(buildah mount "$container")
    echo "$target: $(du -sm "$files" | cut -f1) MiB"

    [ "$(inside id -u)" != 0 ] || fail "it runs as root"
    [ -z "$(find "$files/opt" -type d -name torch)" ] || fail "it has torch"
    cuda=$(find "$files/opt" -name 'libcu*.so*' -o -name '*providers_cuda*')
    case $target in
    cpu) [ -z "$cuda" ] || fail "it has CUDA code: $cuda" ;;
    gpu)
        echo "$cuda" | grep -q libcudnn || fail "it has no cuDNN"
        if [ ! -e /dev/nvidiactl ]; then
            inside env FCOS_HOST=127.0.0.1 FCOS_PORT=0 timeout 120 fcos serve 2>&1 |
                grep '^error: .*CUDA' || fail "with no GPU, it must stop and say why"
        fi
        ;;
    esac

    # The container shares this machine's network, so keep it to loopback.
    buildah config --env FCOS_HOST=127.0.0.1 --env "FCOS_PORT=$port" --env FCOS_DEVICE=cpu "$container"
    check=$(buildah inspect --format '{{index .Docker.Config.Healthcheck.Test 4}}' "$container")
    ! inside python -S -c "$check" 2>/dev/null || fail "the health check passes with no server"
    buildah run --volume "$work/out:/out" "$container" sh -c 'echo $$ >/out/pid; exec fcos serve' &
    curl -fsS --retry 60 --retry-delay 1 --retry-connrefused -F file=@tests/photos/astronaut.jpg \
        "http://127.0.0.1:$port/detect" 2>/dev/null | grep '"label":"person"' || fail "it found nobody"
    inside python -S -c "$check" || fail "the health check fails"
    stop
    buildah rm "$container" >/dev/null
    echo "$target: passed"
done
