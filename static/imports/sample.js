// Fills the preview's sample with the first lines of a file, plain or gzip, without sending the rest.
import { showAlert } from "../ui/alert.js";

const MAX_LINES = 20;
const sampleInput = document.getElementById("sample");

async function readFirstLines(file) {
  const bytes = file.name.endsWith(".gz") ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream();
  const reader = bytes.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (text.length < sampleInput.maxLength) {
    const { done, value } = await reader.read();
    if (done) break;
    text += value;
  }
  reader.cancel();
  return text.slice(0, sampleInput.maxLength).split("\n", MAX_LINES).join("\n").replaceAll("\0", "");
}

document.getElementById("sample-file").addEventListener("change", async ({ target }) => {
  if (!target.files.length) return;
  try {
    sampleInput.value = await readFirstLines(target.files[0]);
    sampleInput.dispatchEvent(new Event("input", { bubbles: true }));
  } catch {
    showAlert("That file could not be read here. Paste a few of its lines instead.");
  }
});
