// The upload form: it accepts files or directories, shows their progress, and starts their import.
import { Transfer, requestJson } from "./transfer.js";

const form = document.querySelector("form.upload");
const getElement = (name) => form.querySelector(`[data-part="${name}"]`);
let selectedFiles = [];
let transfer = null;

function formatSize(bytes) {
  const exponent = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** exponent).toPrecision(3))} ${["bytes", "kB", "MB", "GB", "TB"][exponent]}`;
}

const getTotalBytes = () => selectedFiles.reduce((sum, { file }) => sum + file.size, 0);

function selectFiles(files) {
  if (transfer) return;
  selectedFiles = files.sort((a, b) => (a.name < b.name ? -1 : 1));
  const fileCount = selectedFiles.length;
  const label = fileCount === 1 ? selectedFiles[0].name : `${fileCount.toLocaleString("en")} files`;
  getElement("selection").textContent = fileCount ? `${label}, ${formatSize(getTotalBytes())}` : "";
  getElement("error").textContent = "";
}

/** Returns all files at or under `entry`. A directory reader returns its entries in batches. */
async function listEntryFiles(entry) {
  if (entry.isFile) return [{ name: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) }];
  const reader = entry.createReader();
  const files = [];
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length; ) {
    files.push(...(await Promise.all(batch.map(listEntryFiles))).flat());
  }
  return files;
}

function listDroppedFiles(item) {
  const entry = item.webkitGetAsEntry();
  const file = item.getAsFile();
  return entry ? listEntryFiles(entry) : file ? [{ name: file.name, file }] : [];
}

function showProgress(bytes) {
  getElement("progress-bar").value = bytes / (getTotalBytes() || 1);
  getElement("progress-text").textContent = `Uploading: ${formatSize(bytes)} of ${formatSize(getTotalBytes())}`;
}

function setTransfer(newTransfer) {
  transfer = newTransfer;
  getElement("progress").hidden = !transfer;
  getElement("start").hidden = Boolean(transfer);
  getElement(transfer ? "cancel" : "start").focus();
}

async function uploadFiles() {
  if (!selectedFiles.length) throw new Error("Choose at least one log file.");
  setTransfer(new Transfer(form.dataset.uploads, selectedFiles, showProgress));
  showProgress(0);
  const fields = new FormData(form);
  fields.set("upload", await transfer.run());
  const { url } = await requestJson("POST", form.action, fields);
  setTransfer(null);
  location.assign(url);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (transfer) return;
  getElement("error").textContent = "";
  uploadFiles().catch((error) => {
    setTransfer(null);
    if (error.name !== "AbortError") getElement("error").textContent = error.message;
  });
});

form.addEventListener("change", ({ target }) => {
  if (target.files) selectFiles([...target.files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
});

// If the request fails, the server deletes the abandoned upload after its idle timeout.
getElement("cancel").addEventListener("click", () => transfer.cancel().catch(() => {}));

// The whole document accepts drops, as the browser would navigate to a file dropped outside the drop zone.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  getElement("drop-zone").classList.add("dragover");
});
document.addEventListener("dragleave", () => getElement("drop-zone").classList.remove("dragover"));
document.addEventListener("drop", async (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  getElement("drop-zone").classList.remove("dragover");
  selectFiles((await Promise.all([...event.dataTransfer.items].map(listDroppedFiles))).flat());
});

window.addEventListener("beforeunload", (event) => transfer && event.preventDefault());
