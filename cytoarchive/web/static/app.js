// Show the page that the address names.
import { get, post } from "./api.js";
import { counted, empty, fill, h, load } from "./dom.js";

const PAGES = ["lookup", "cases", "case", "find", "map", "reports", "sql", "intake"];
const PAGES_THAT_NEED_SAMPLES = ["lookup", "find", "map"];

function show() {
  const [path, query] = location.hash.slice(2).split("?");
  const name = PAGES.includes(path) ? path : "lookup";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = (tab.hash.slice(2) || "lookup") === (name === "case" ? "cases" : name) ? "page" : null;
  }
  load(document.querySelector("main"), "Loading", async () => {
    const [page, info] = await Promise.all([import(`./pages/${name}.js`), get("info")]);
    const signOut = () => post("logout", {}).then(() => location.reload());
    const summary = `${info.archive} · ${counted(info.cases, "case")} · ${info.user}${info.may_write ? "" : " (read-only)"} · `;
    fill(document.querySelector("#who"), summary, h("button.plain", { onclick: signOut }, "Sign out"));
    if (!info.samples && PAGES_THAT_NEED_SAMPLES.includes(name)) {
      return h(
        "div.card",
        empty("The archive has no samples yet. ", h("a", { href: "#/intake" }, "Add the first files.")),
      );
    }
    return h("div.stack", await page.default(Object.fromEntries(new URLSearchParams(query)), info));
  });
}

addEventListener("hashchange", show);
// A file that misses the drop zone must not replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
show();
