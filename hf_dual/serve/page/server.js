// Calling the server. Whatever goes wrong becomes an Error with a message for the user.

export async function call(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Check that it is still running.");
  }
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Error(`The server answered with the status ${response.status}.`);
  }
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export function post(path, fields, signal) {
  const body = JSON.stringify({ ...fields, api_key: document.getElementById("key").value });
  return call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
}

export function upload(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  body.append("api_key", document.getElementById("key").value);
  return call("translate_file", { method: "POST", body });
}
