// webmine.js: requests /_webmine/view/PATH from this site for each page shown, so that the access log has every view.
(() => {
  if (window !== top || window.webmineLoaded) return;
  window.webmineLoaded = true;
  const referrerHost = document.referrer.split("/")[2]?.replace(/:\d+$/, "");
  let source = referrerHost !== location.hostname && referrerHost;
  let isTraversal = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  let lastUrl;

  function sendView() {
    if (document.hidden || document.prerendering) return;
    const url = location.pathname + location.search;
    if (url !== lastUrl) {
      let query = location.search;
      if (source) query += `&webmine_from=${encodeURIComponent(source)}`;
      if (isTraversal) query += "&webmine_back=1";
      const endpoint = `${location.origin}/_webmine/view${location.pathname}${query.replace(/^&/, "?")}`;
      fetch(endpoint, { method: "POST", keepalive: true }).catch(() => {});
    }
    lastUrl = url;
    source = isTraversal = false;
  }

  // Deferred, because a router may change the URL several times for one page.
  function scheduleView(byTraversal) {
    isTraversal ||= byTraversal;
    setTimeout(sendView);
  }

  if (window.navigation?.currentEntry) {
    window.navigation.addEventListener("currententrychange", (event) => {
      scheduleView(event.navigationType === "traverse");
    });
  } else {
    addEventListener("popstate", () => scheduleView(true));
    for (const name of ["pushState", "replaceState"]) {
      const original = history[name];
      history[name] = function (...parameters) {
        scheduleView(false);
        return original.apply(this, parameters);
      };
    }
  }
  addEventListener("pageshow", (event) => {
    if (!event.persisted) return;
    lastUrl = null;
    scheduleView(true);
  });
  document.addEventListener("visibilitychange", () => scheduleView(false));
  document.addEventListener("prerenderingchange", () => scheduleView(false));
  sendView();
})();
