"""The Prometheus metrics. A replica is one process, so they live in the default registry."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()

# From a GPU's few milliseconds to a slow CPU behind a full queue.
SECONDS = [0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2]
SECONDS += [0.3, 0.5, 0.75, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30, 60]

REQUEST = Histogram(
    "fcos_request_duration_seconds",
    "Time from the headers of a request to those of its reply.",
    ["route", "status"],
    buckets=SECONDS,
)
DECODE = Histogram(
    "fcos_decode_duration_seconds", "Time to decode and resize a photo.", buckets=SECONDS
)
QUEUE_WAIT = Histogram(
    "fcos_queue_wait_seconds", "Time that a decoded picture waits for its batch.", buckets=SECONDS
)
INFERENCE = Histogram(
    "fcos_inference_duration_seconds", "Time to build and run a batch.", buckets=SECONDS
)
BATCH_SIZE = Histogram("fcos_batch_size", "Pictures in a batch.", buckets=(1, 2, 4, 8, 16, 32))
QUEUE_DEPTH = Gauge("fcos_queue_depth", "Pictures admitted and not yet in a batch.")
QUEUE_CAPACITY = Gauge("fcos_queue_capacity", "The queue depth at which requests are refused.")
IN_FLIGHT = Gauge("fcos_requests_in_flight", "Detection requests that have no reply yet.")
REJECTIONS = Counter("fcos_rejections", "Requests that got no result.", ["reason"])
DETECTIONS = Counter("fcos_detections", "Objects returned to callers.", ["class"])
MODEL = Gauge("fcos_model_info", "The model being served.", ["model", "precision", "device"])
