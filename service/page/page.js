import { curlLine, describeModel, detect, useKey, viewable } from "./api.js";

// Detections are fetched down to this score, so that the slider seldom needs another request.
const FETCHED_THRESHOLD = 0.25;

const $ = (id) => document.getElementById(id);

let labels = [];
let file = null;
let result = null;
let fetchedThreshold = 0;
let request = new AbortController();

// Strings among the children become text, never markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function options() {
  return {
    threshold: $("threshold").valueAsNumber,
    classes: $("classes").value.trim(),
    tile: $("tile").checked,
  };
}

function coloured(node, { class_id }) {
  node.style.setProperty("--colour", `hsl(${((class_id * 0.618) % 1) * 360} 100% 67%)`);
  return node;
}

function outline(detection) {
  const { x1, y1, x2, y2 } = detection.box;
  const { width, height } = result;
  const node = element("div", element("span", `${detection.label} ${detection.score.toFixed(2)}`));
  const shares = { left: x1 / width, top: y1 / height, width: (x2 - x1) / width, height: (y2 - y1) / height };
  for (const [side, share] of Object.entries(shares)) node.style[side] = `${100 * share}%`;
  node.classList.toggle("near-top", shares.top < 0.08);
  node.classList.toggle("near-right", shares.left > 0.75);
  return coloured(node, detection);
}

function row(detection) {
  const score = element("data", detection.score.toFixed(2));
  score.value = detection.score;
  return coloured(element("li", element("span", detection.label), score), detection);
}

function timing([stage, ms]) {
  return element("div", element("dt", stage), element("dd", `${ms.toFixed(ms < 10 ? 1 : 0)} ms`));
}

function render() {
  const chosen = options();
  const shown = (result?.detections ?? []).filter(({ score }) => score >= chosen.threshold);
  $("threshold-value").textContent = chosen.threshold.toFixed(2);
  $("boxes").replaceChildren(...shown.map(outline).reverse()); // the best on top
  $("found").replaceChildren(...shown.map(row));
  $("timings").replaceChildren(...(result?.timings ?? []).map(timing));
  $("curl").textContent = curlLine(file?.name ?? "photo.jpg", chosen);
  if (result) $("status").textContent = `${shown.length} object${shown.length === 1 ? "" : "s"}`;
}

function fail(error) {
  $("error").textContent = error.message;
  if (error.status !== 401) return;
  $("error").textContent = $("key").value ? "That key is wrong." : "";
  $("unlock").hidden = false;
  $("key").select();
}

async function showPhoto(picture, signal) {
  signal.throwIfAborted();
  URL.revokeObjectURL($("photo").src);
  $("photo").src = URL.createObjectURL(picture);
  $("photo").alt = file.name;
  await $("photo").decode();
  signal.throwIfAborted();
  $("figure").style.setProperty("--aspect", $("photo").naturalWidth / $("photo").naturalHeight);
  $("figure").hidden = false;
}

async function refresh() {
  request.abort();
  const { signal } = (request = new AbortController());
  result = null;
  render();
  if (!file || !labels.length) return;
  $("error").textContent = "";
  $("status").textContent = "Detecting…";
  $("stage").ariaBusy = true;
  fetchedThreshold = Math.min(options().threshold, FETCHED_THRESHOLD);
  try {
    const found = await detect(file, { ...options(), threshold: fetchedThreshold }, signal);
    if ($("figure").hidden) await showPhoto(await viewable(file, signal), signal);
    result = found;
  } catch (error) {
    if (signal.aborted) return; // a newer request has the page
    $("status").textContent = "No result";
    fail(error);
  }
  $("stage").ariaBusy = false;
  render();
}

function open(files) {
  if (!files.length) return;
  [file] = files;
  $("figure").hidden = true;
  refresh();
}

// Suggests a label for the name being typed, after those that are there already.
function suggest() {
  const before = $("classes").value.match(/^(.*,\s*)?/)[0];
  $("labels").replaceChildren(...labels.map((label) => new Option("", before + label)));
}

async function connect() {
  try {
    const model = await describeModel();
    labels = model.labels;
    $("model").textContent = `${model.name} · ${labels.length} classes · ${model.precision} on ${model.device}`;
    $("threshold").value = model.threshold;
  } catch (error) {
    return fail(error);
  }
  if (!$("unlock").hidden) $("pick").focus();
  $("unlock").hidden = true;
  $("controls").disabled = false;
  $("error").textContent = "";
  suggest();
  refresh();
}

$("pick").onclick = () => $("file").click();
$("file").onchange = () => {
  open($("file").files);
  $("file").value = ""; // so that the same file can be chosen again
};
document.onpaste = (event) => open(event.clipboardData.files);
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  open(event.dataTransfer.files);
};
$("threshold").oninput = render;
$("threshold").onchange = () => options().threshold < fetchedThreshold && refresh();
$("classes").oninput = suggest;
$("classes").onchange = $("tile").onchange = refresh;
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  useKey($("key").value);
  connect();
};

render();
connect();
