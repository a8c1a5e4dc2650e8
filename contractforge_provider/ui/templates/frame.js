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
