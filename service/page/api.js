// The page's requests, and the same request as a shell command.

let key = "";

export function useKey(text) {
  key = text.trim();
}

async function call(path, { headers = {}, ...options } = {}) {
  // A header holds bytes, and the server compares them with the key in UTF-8.
  if (key) headers["X-API-Key"] = String.fromCharCode(...new TextEncoder().encode(key));
  const reply = await fetch(path, { headers, ...options }).catch(() => {
    throw new Error("the server can't be reached");
  });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({})); // a proxy's errors are not JSON
  const message = problem.detail ?? `the server answered ${reply.status}`;
  throw Object.assign(new Error(message), { status: reply.status });
}

function detectPath({ threshold, classes, tile }) {
  const query = new URLSearchParams({ threshold });
  if (classes) query.set("classes", classes);
  if (tile) query.set("tile", "true");
  return `detect?${query}`;
}

export async function describeModel() {
  return (await call("model")).json();
}

export async function detect(file, options, signal) {
  const reply = await call(detectPath(options), { method: "POST", body: file, signal });
  const timings = [...(reply.headers.get("Server-Timing") ?? "").matchAll(/(\w+);dur=([\d.]+)/g)];
  return { ...(await reply.json()), timings: timings.map(([, stage, ms]) => [stage, Number(ms)]) };
}

// Browsers agree with the server on how a JPEG looks. Other files they may not open (HEIC, TIFF)
// or may not turn upright, so the server draws those, with a threshold that leaves no box.
export async function viewable(file, signal) {
  const start = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (start[0] === 0xff && start[1] === 0xd8) return file;
  const options = { method: "POST", body: file, headers: { Accept: "image/jpeg" }, signal };
  return (await call(detectPath({ threshold: 1 }), options)).blob();
}

export function curlLine(name, options) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const header = key ? ' -H "X-API-Key: $FCOS_API_KEY"' : "";
  const url = new URL(detectPath(options), location.origin + location.pathname).href;
  return `curl${header} --data-binary ${quoted(`@${name}`)} ${quoted(url)}`;
}
