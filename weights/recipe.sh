#!/bin/sh
# Makes weights/model from a COCO-format folder of training photos. README.md describes the data.
# Usage, from the checkout: sh weights/recipe.sh DATA
set -eu

train() {
    OMP_NUM_THREADS=1 torchrun --standalone --nproc-per-node 2 -m fcos_cli train "$@" --device cpu
}

train "$1" --from detr --steps 180 --out runs/coco-1
train "$1" --from runs/coco-1/last.safetensors --steps 50 --batch 12 --seed 7 --out runs/coco-2
train "$1" --from runs/coco-2/last.safetensors --steps 480 --seed 1 --out runs/coco-3
fcos export runs/coco-3/best.safetensors --out weights/model --overwrite \
    --name fcos-r50-coco --threshold 0.55
