"""The end of every graph: class-wise NMS on each image's candidates, to a fixed number of rows."""

import onnx

from fcos.decoding import NMS_IOU
from model_export.tracing import OPSET
from service.description import MAX_DETECTIONS

CANDIDATES = ("candidate_boxes", "candidate_scores", "candidate_classes")


def nms_graph(longest_side: int) -> onnx.ModelProto:
    """Boxes are shifted apart by class, since CUDA's NMS loops on the host over every class."""
    rows = MAX_DETECTIONS
    return onnx.parser.parse_model(f"""
    <ir_version: 10, opset_import: ["": {OPSET}]>
    nms (float[N, K, 4] candidate_boxes, float[N, K] candidate_scores,
         int64[N, K] candidate_classes)
     => (float[N, {rows}, 4] boxes, float[N, {rows}] scores, int64[N, {rows}] classes,
         int64[N] counts)
    <float nms_span = {{{longest_side + 1}}}, float nms_iou = {{{NMS_IOU}}}, float nms_zero = {{0}},
     int64[1] nms_rows = {{{rows}}}, int64[1] nms_axis1 = {{1}}, int64[1] nms_axis2 = {{2}},
     int64[2] nms_columns = {{0, 2}}, int64[3] nms_corners = {{1, 1, 4}}>
    {{
        nms_class = Cast<to = 1>(candidate_classes)
        nms_shift = Mul(nms_class, nms_span)
        nms_shifts = Unsqueeze(nms_shift, nms_axis2)
        nms_boxes = Add(candidate_boxes, nms_shifts)
        nms_scores = Unsqueeze(candidate_scores, nms_axis1)
        nms_selected = NonMaxSuppression(nms_boxes, nms_scores, nms_rows, nms_iou, nms_zero)

        nms_index = Gather<axis = 1>(nms_selected, nms_columns)
        nms_values = GatherND(candidate_scores, nms_index)
        nms_zeros = Mul(candidate_scores, nms_zero)
        nms_kept = ScatterND(nms_zeros, nms_index, nms_values)
        scores, nms_order = TopK(nms_kept, nms_rows)

        classes = GatherElements<axis = 1>(candidate_classes, nms_order)
        nms_order3 = Unsqueeze(nms_order, nms_axis2)
        nms_order4 = Expand(nms_order3, nms_corners)
        boxes = GatherElements<axis = 1>(candidate_boxes, nms_order4)
        nms_valid = Greater(scores, nms_zero)
        nms_ones = Cast<to = 7>(nms_valid)
        counts = ReduceSum<keepdims = 0>(nms_ones, nms_axis1)
    }}""")


def with_nms(network: onnx.ModelProto, nms: onnx.ModelProto) -> onnx.ModelProto:
    whole = onnx.ModelProto()
    whole.CopyFrom(network)
    whole.graph.node.extend(nms.graph.node)
    whole.graph.initializer.extend(nms.graph.initializer)
    del whole.graph.output[:]
    whole.graph.output.extend(nms.graph.output)
    return whole
