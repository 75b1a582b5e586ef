"""A real ONNX model that keeps the graph contract, and whose right answers are known.

Its three classes are pure red, green and blue. It puts one box around the pixels of each, and
scores it by how pure the purest of them is. A picture with a magenta top-left corner makes the
run fail, and one with a cyan corner makes it last until the process ends.
"""

import io
import itertools
import re

import onnx
import pytest
from PIL import Image, ImageDraw

from service.description import Description, Preprocessing

LABELS = ("red", "green", "Deep Blue")
FAILS, HANGS = (255, 0, 255), (0, 255, 255)

GRAPH = """
<ir_version: 10, opset_import: ["" : 18]>
tiny (uint8[N,H,W,3] pixels, float[N,2] sizes, float[N] thresholds, bool[N,3] class_mask)
    => (float[N,300,4] boxes, float[N,300] scores, int64[N,300] classes, int64[N] counts)
<float zero = {0}, float one = {1}, float two = {2}, float half = {0.5}, float full = {255},
 float far = {100000}, float forever = {1e12}, float rounds = {ROUNDS}, bool yes = {1},
 int64[1] a1 = {1}, int64[1] a2 = {2}, int64[1] a3 = {3}, int64[2] a12 = {1, 2},
 int64[2] starts = {0, 0}, int64[2] ends = {1, 1}, int64 i1 = {1}, int64 i2 = {2},
 float[3] magenta = {255, 0, 255}, float[3] cyan = {0, 255, 255}, float[1] table = {0},
 int64[2] square = {256, 256}, int64[4] pad2 = {0, 0, 0, 297}, int64[6] pad3 = {0, 0, 0, 0, 297, 0}>
{
    rgb = Cast <to = 1> (pixels)
    purity = Div(Sub(Mul(rgb, two), ReduceSum(rgb, a3)), full)
    mask = Greater(purity, half)
    shape = Cast <to = 1> (Shape(pixels))
    ys = Unsqueeze(Range(zero, Gather(shape, i1), one), a12)
    xs = Unsqueeze(Range(zero, Gather(shape, i2), one), a1)
    x1 = ReduceMin <keepdims = 0> (Where(mask, xs, far), a12)
    y1 = ReduceMin <keepdims = 0> (Where(mask, ys, far), a12)
    x2 = ReduceMax <keepdims = 0> (Where(mask, Add(xs, one), zero), a12)
    y2 = ReduceMax <keepdims = 0> (Where(mask, Add(ys, one), zero), a12)
    corners = Concat <axis = 2> (
        Unsqueeze(x1, a2), Unsqueeze(y1, a2), Unsqueeze(x2, a2), Unsqueeze(y2, a2))
    clipped = Min(corners, Unsqueeze(Concat <axis = 1> (sizes, sizes), a1))
    best = ReduceMax <keepdims = 0> (Where(mask, purity, zero), a12)
    wanted = And(class_mask, Greater(best, Unsqueeze(thresholds, a1)))

    corner = Slice(rgb, starts, ends, a12)
    fails = Less(ReduceMin <keepdims = 0> (ReduceL1(Sub(corner, magenta), a3)), one)
    hangs = Less(ReduceMin <keepdims = 0> (ReduceL1(Sub(corner, cyan), a3)), one)
    seed = Expand(Gather(table, Cast <to = 7> (fails)), square)
    spent = Loop (Cast <to = 7> (Where(hangs, forever, rounds)), yes, seed) <
        body = spend (int64 i, bool go, float[256,256] m) => (bool again, float[256,256] next) {
            again = Identity(go)
            next = MatMul(m, m)
        }>

    top, order = TopK(Add(Where(wanted, best, zero), ReduceMax <keepdims = 0> (spent)), a3)
    boxes = Pad(GatherND <batch_dims = 1> (clipped, Unsqueeze(order, a2)), pad3)
    scores = Pad(top, pad2)
    classes = Pad(order, pad2)
    counts = ReduceSum <keepdims = 0> (Cast <to = 7> (wanted), a1)
}
"""


def flattened(text):
    """ONNX's text format has no nested calls: gives each inner call a line and a name."""
    call = re.compile(r"(?<=[(,])\s*([A-Z]\w+(?: <[^<>]*> )?\([^()]*\))")
    head, body = text.split("\n{\n")
    lines, names = [], (f"t{n}" for n in itertools.count())
    for line in re.sub(r"\(\n\s*", "(", body).splitlines():
        while inner := call.search(line):
            name = next(names)
            lines.append(f"{name} = {inner[1]}")
            line = line[: inner.start()] + name + line[inner.end() :]
        lines.append(line)
    return head + "\n{\n" + "\n".join(lines)


def write_model(folder, rounds=0, labels=LABELS):
    """Each of `rounds` adds about half a millisecond to a batch."""
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(flattened(GRAPH.replace("ROUNDS", str(rounds))))
    onnx.save(model, folder / "float32.onnx")
    Description(
        name="tiny",
        labels=labels,
        threshold=0.6,
        preprocessing=Preprocessing(
            canvases=((128, 96), (96, 128)), small_canvas=(64, 64), fill=(114, 114, 114)
        ),
        precisions=("float32",),
        architecture={},
    ).write(folder)
    return folder


def scene(size=(256, 192), background="gray", **boxes):
    """A picture with a box of each colour named: `scene(red=(x1, y1, x2, y2))`."""
    colours = {"red": (255, 0, 0), "green": (0, 230, 0), "blue": (0, 0, 190)}  # scores 1, .9, .75
    image = Image.new("RGB", size, background)
    for colour, (x1, y1, x2, y2) in boxes.items():
        ImageDraw.Draw(image).rectangle((x1, y1, x2 - 1, y2 - 1), colours[colour])
    return image


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def assert_finds(reply, tolerance=3, **boxes):
    """The reply has exactly the boxes that `scene` was given."""
    assert reply.status_code == 200, reply.text
    colours = ("red", "green", "blue")
    found = {colours[d["class_id"]]: [*d["box"].values()] for d in reply.json()["detections"]}
    assert found == {colour: pytest.approx(box, abs=tolerance) for colour, box in boxes.items()}
