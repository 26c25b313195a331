// Copies the script's inline snippet to the clipboard.
const snippet = document.getElementById("snippet");
const status = document.getElementById("copy-status");

document.getElementById("copy-snippet").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(snippet.textContent);
    status.textContent = "Copied.";
  } catch {
    // The Clipboard API needs HTTPS or localhost, and the user's permission.
    snippet.closest("details").open = true;
    getSelection().selectAllChildren(snippet);
    status.textContent = "The snippet is selected: press Ctrl+C or ⌘C.";
  }
});
