// HTTP requests to the server, and file upload and download.

import { setAlertVisible } from "./dom.js";

export const MAX_REQUEST_BYTES = 96 * 2 ** 20; // as in app.py
const RETRY_MILLISECONDS = 1000;
const MAX_SLUG_LENGTH = 48; // code points

// Sends a POST if there is a `body`, otherwise a GET. It retries while the server is unreachable or busy.
export async function sendRequest(path, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  if (options.body?.length > MAX_REQUEST_BYTES) {
    throw new Error(`Too large to send: the limit is ${Math.floor((0.75 * MAX_REQUEST_BYTES) / 1e6)} MB of files.`);
  }
  while (true) {
    const response = await fetch(`/api/${path}`, body ? options : {}).catch(() => null);
    setAlertVisible("connection-alert", !response);
    if (response?.ok) return response;
    if (response && response.status !== 503) {
      throw new Error((await response.json().catch(() => ({ detail: response.statusText }))).detail);
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

export async function fetchJson(path, body) {
  return (await sendRequest(path, body)).json();
}

export function toDataUrl(picture) {
  return `data:image/png;base64,${picture.png}`;
}

export function readAsBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`Cannot read ${file.name}.`));
    reader.readAsDataURL(file);
  });
}

// `content` is a Blob or a URL. The file name is a slug of `title`, plus `suffix`.
export function downloadFile(content, title, suffix) {
  const link = document.createElement("a");
  const words = title
    .toLowerCase()
    .replace(/\p{Cf}/gu, "")
    .match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}]*/gu) ?? ["untitled"];
  link.href = content instanceof Blob ? URL.createObjectURL(content) : content;
  link.download = [...words.join("-")].slice(0, MAX_SLUG_LENGTH).join("") + suffix;
  link.click();
}
