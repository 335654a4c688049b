const byId = (id) => document.getElementById(id);
const list = byId("list");
const large = byId("large");
let viewed;

function bytes(count) {
  const power = Math.min(Math.floor((String(count).length - 1) / 3), 4);
  return `${(count / 1000 ** power).toFixed(power && 1)} ${["Bytes", "kB", "MB", "GB", "TB"][power]}`;
}

// A browser may bring back the ticks of an earlier visit, so the list follows them from the start.
function updateList() {
  const ticked = [...document.querySelectorAll("input:checked")].map((box) => box.dataset);
  list.value = ticked.map((file) => `${file.path}\n`).join("");
  byId("count").textContent = ticked.length.toLocaleString("en");
  byId("freed").textContent = bytes(ticked.reduce((sum, file) => sum + Number(file.frees), 0));
  byId("done").textContent = "";
}

function view(button) {
  viewed = button;
  const { src, alt } = button.querySelector("img");
  Object.assign(large.querySelector("img"), { src, alt });
  byId("caption").replaceChildren(button.nextElementSibling.cloneNode(true));
  if (!large.open) large.showModal();
}

// Each file of a group takes the same place, where a difference catches the eye.
function step(by) {
  const buttons = [...viewed.closest(".files").querySelectorAll("button.view")];
  view(buttons.at((buttons.indexOf(viewed) + by) % buttons.length));
}

addEventListener("pageshow", updateList);
addEventListener("change", updateList);
for (const button of document.querySelectorAll("button.view")) button.onclick = () => view(button);
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
large.onkeydown = ({ key }) => {
  if (key == "ArrowLeft" || key == "ArrowRight") step(key == "ArrowLeft" ? -1 : 1);
};
byId("copy").onclick = async () => {
  list.select();
  await navigator.clipboard.writeText(list.value);
  byId("done").textContent = "Copied.";
};
byId("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([list.value], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: "removable.txt" }).click();
};
