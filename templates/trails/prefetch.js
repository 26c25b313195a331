{% include "rules/webmine.js" %}
// prefetch.js: has the browser fetch the pages that most likely come next on this visitor's path.
(() => {
  if (!HTMLScriptElement.supports?.("speculationrules")) return;
  const rules = new Map({{ rules_json|safe }});

  let path = location.pathname;
  try {
    path = decodeURI(path).replaceAll(" ", "%20");
  } catch {
    // A path with a malformed escape, such as /100%, stays as it is.
  }
  const knownPages = new Set([...rules.keys()].flatMap((route) => route.split(" > ")));
  const stem = path.replace(/\/(index\.(html|php))?$/, "");
  const variants = [path + location.search, path, stem, `${stem}/`, `${stem}/index.html`, `${stem}/index.php`];
  const page = variants.flatMap((url) => [url, location.hostname + url]).find((url) => knownPages.has(url)) ?? path;

  let route = [page];
  try {
    const previous = JSON.parse(sessionStorage.getItem("webmine-route") ?? "[]");
    route = previous.at(-1) === page ? previous : [...previous, page].slice(-{{ max_order }});
    sessionStorage.setItem("webmine-route", JSON.stringify(route));
  } catch {
    // Where storage is blocked, the rules of the current page apply.
  }

  const rule = route.map((_, start) => rules.get(route.slice(start).join(" > "))).find(Boolean);
  if (!rule) return;
  const script = document.createElement("script");
  script.type = "speculationrules";
  script.textContent = JSON.stringify(rule);
  document.head.append(script);
})();
