// Autocompletion of page names in the inputs that take a page or a path.
import { SEPARATOR, createElement } from "./format.js";
import { buildUrl, coalesceCalls, fetchJson } from "./url.js";

export function attachAutocomplete(form) {
  for (const name of form.dataset.complete.split(" ")) {
    const input = form.elements[name];
    const datalist = createElement("datalist", { id: `pages-for-${name}` });
    form.append(datalist);
    input.setAttribute("list", datalist.id);
    input.autocomplete = "off";
    const updateOptions = coalesceCalls(async () => {
      const route = input.value.split(SEPARATOR);
      const { pages } = await fetchJson(buildUrl(form.dataset.pages, { text: route.pop() })).catch(() => ({ pages: [] }));
      datalist.replaceChildren(...pages.map((page) => new Option("", [...route, page].join(SEPARATOR))));
    });
    input.addEventListener("focus", updateOptions);
    input.addEventListener("input", updateOptions);
  }
}
