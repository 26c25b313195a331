// Sends files to the server in chunks, resuming where an earlier attempt stopped.

const CHUNK_BYTES = 8 * 1024 * 1024;
const MAX_CONCURRENT_FILES = 3;
const RETRY_DELAY_SECONDS = [1, 2, 4, 8, 15, 30];
const CONNECTION_LOST_MESSAGE = "The connection to webmine was lost. Press Import to resume the upload.";

/** Returns the JSON response. Throws the server's message on a user error; retries other failures after each delay. */
export async function requestJson(method, url, body, { signal, retryDelays = [] } = {}) {
  const headers = { "X-CSRFToken": document.body.dataset.csrf };
  const response = await fetch(url, { method, body, headers, signal, redirect: "manual" }).catch(() => null);
  signal?.throwIfAborted();
  if (response?.ok) return response.json();
  if (response?.status === 400) {
    if (response.headers.get("Content-Type").startsWith("text/plain")) throw new Error(await response.text());
    throw new Error("The server rejected the request. Try fewer files at a time.");
  }
  if (response?.status === 413) throw new Error("A proxy in front of webmine refuses bodies of 8 MB. Raise its limit.");
  if (response?.type === "opaqueredirect" || response?.status === 403) {
    throw new Error("You were logged out. Reload the page, then choose the same files to resume.");
  }
  if (!retryDelays.length) throw new Error(CONNECTION_LOST_MESSAGE);
  await new Promise((resolve) => setTimeout(resolve, retryDelays[0] * 1000));
  return requestJson(method, url, body, { signal, retryDelays: retryDelays.slice(1) });
}

export class Transfer {
  #abortController = new AbortController();

  /** `files` is a list of `{ name, file }`, and `onProgress` is called with the number of bytes received. */
  constructor(url, files, onProgress) {
    Object.assign(this, { url, files, onProgress });
  }

  /** Resolves to the upload's key once all of it is on the server. */
  async run() {
    const fileList = this.files.map(({ name, file }) => [name, file.size, file.lastModified]);
    const upload = await this.#requestWithRetries("POST", this.url, JSON.stringify(fileList));
    this.key = upload.key;
    this.receivedSizes = upload.received;
    this.#reportProgress();
    const pendingIndices = this.files.keys(); // one iterator, shared by the concurrent senders
    const sendPendingFiles = async () => {
      for (const index of pendingIndices) await this.#sendFile(index);
    };
    try {
      await Promise.all(Array.from({ length: MAX_CONCURRENT_FILES }, sendPendingFiles));
    } finally {
      this.#abortController.abort();
    }
    return this.key;
  }

  async cancel() {
    this.#abortController.abort();
    if (this.key) await requestJson("DELETE", `${this.url}${this.key}/`);
  }

  async #sendFile(index) {
    const { name, file } = this.files[index];
    while (this.receivedSizes[index] < file.size) {
      const offset = this.receivedSizes[index];
      const chunk = file.slice(offset, offset + CHUNK_BYTES);
      await chunk.slice(0, 1).arrayBuffer().catch(() => {
        throw new Error(`${name} changed or moved while it was being sent. Upload a copy of it.`);
      });
      const response = await this.#requestWithRetries("PUT", `${this.url}${this.key}/${index}/${offset}/`, chunk);
      this.receivedSizes[index] = response.received;
      this.#reportProgress();
    }
  }

  #requestWithRetries(method, url, body) {
    return requestJson(method, url, body, { signal: this.#abortController.signal, retryDelays: RETRY_DELAY_SECONDS });
  }

  #reportProgress() {
    this.onProgress(this.receivedSizes.reduce((sum, bytes) => sum + bytes, 0));
  }
}
