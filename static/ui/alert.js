// The error message at the bottom of the window.

/** Replace the current alert with `message`. An empty `message` clears it. */
export function showAlert(message) {
  const region = document.getElementById("alert");
  region.replaceChildren();
  if (!message) return;
  const notice = Object.assign(document.createElement("p"), { className: "notice error", textContent: message });
  const closeButton = Object.assign(document.createElement("button"), { className: "small", textContent: "Close" });
  closeButton.addEventListener("click", () => showAlert(""));
  notice.append(closeButton);
  region.append(notice);
}
