// The three ways to hand the page a file: pick, paste and drop.

export function acceptFiles({ input, button, veil }, onFile, onNoFile) {
  button.onclick = () => input.click();
  input.onchange = () => {
    if (input.files.length) onFile(input.files[0]);
    input.value = ""; // Lets the same file be picked again.
  };
  addEventListener("paste", (event) => {
    if (!event.clipboardData.files.length) return;
    event.preventDefault();
    onFile(event.clipboardData.files[0]);
  });
  addEventListener("dragover", (event) => {
    event.preventDefault();
    veil.hidden = !event.dataTransfer.types.includes("Files");
  });
  addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) veil.hidden = true;
  });
  addEventListener("drop", (event) => {
    const [file] = event.dataTransfer.files;
    veil.hidden = true;
    if (!file && event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    if (file) onFile(file);
    else onNoFile();
  });
}
