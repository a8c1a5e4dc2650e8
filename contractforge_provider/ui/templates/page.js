// Airflow shows these pages in a frame of its own origin. They take its theme, and hand it the links that leave them.
const host = window.frameElement?.ownerDocument;
if (host) {
  const follow = () => {
    document.documentElement.style.colorScheme = host.documentElement.classList.contains("dark") ? "dark" : "light";
  };
  const observer = new MutationObserver(follow);
  observer.observe(host.documentElement, { attributeFilter: ["class"] });
  addEventListener("pagehide", () => observer.disconnect());
  follow();
  addEventListener("click", (event) => {
    const link = event.target.closest("a[target]");
    if (!link) return;
    event.preventDefault();
    const isNew = link.getAttribute("target") === "_blank" || event.ctrlKey || event.metaKey;
    const attributes = { href: link.getAttribute("href"), target: isNew ? "_blank" : "_self", rel: "noreferrer" };
    Object.assign(host.createElement("a"), attributes).click();
  });
}

// On a narrow screen a table's rows become cards, and each cell needs its heading.
for (const table of document.querySelectorAll("table")) {
  const headings = [...table.querySelectorAll("thead th")].map((heading) => heading.textContent);
  for (const cell of table.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex] ?? "";
}

// A page with a version follows its tasks: it reloads when the server has another.
const version = document.querySelector("main").dataset.version;
const follows = async () => {
  const began = Date.now();
  const text = document.hidden ? "" : await fetch(location.href).then((answer) => answer.text(), () => "");
  const latest = text.match(/<main(?: data-version="(\w+)"| data-settled)/);
  if (latest && latest[1] !== version) location.reload();
  else setTimeout(follows, Math.max(3000, 20 * (Date.now() - began)));
};
if (version) setTimeout(follows, 3000);

document.querySelector(".graph .focus")?.scrollIntoView({ block: "nearest", inline: "center" });
