// Calling the server. Whatever goes wrong becomes an Error with a message for the user.
// If the error `mayPass`, the same call is worth trying again.

const failure = (message, mayPass) => Object.assign(new Error(message), { mayPass });

export async function request(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : failure("The server does not answer. The page keeps trying.", true);
  }
  if (response.ok) return response;
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const message = isOurs ? (await response.json()).error : `The server answered with the status ${response.status}.`;
  throw Object.assign(failure(message, [502, 503, 504].includes(response.status)), { status: response.status });
}

export const call = async (path, options) => (await request(path, options)).json();

export function post(path, fields, signal) {
  const body = JSON.stringify({ ...fields, api_key: document.getElementById("key").value });
  return call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
}

export function upload(fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  body.append("api_key", document.getElementById("key").value);
  return call("translate_file", { method: "POST", body, signal });
}

// Until it succeeds, or fails for good, or is aborted. `onWaiting` gets each error in between.
export async function persistently(attempt, onWaiting, signal) {
  for (let pause = 500; ; pause = Math.min(2 * pause, 4000)) {
    signal?.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      if (!error.mayPass) throw error;
      onWaiting(error);
      await new Promise(resolve => setTimeout(resolve, pause));
    }
  }
}
