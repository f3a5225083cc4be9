// The page's shell: parts and tabs, links into the timeline, the theme, and talk with the notebook.
(() => {
  const root = document.documentElement;
  const setups = new Map();
  const opened = new Map();
  const framed = window.parent !== window;

  rocnb.part = (name, setup) => setups.set(name, setup);

  // Builds an element. Children that are strings become text, never markup.
  rocnb.element = (tag, properties = {}, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children.flat().filter((child) => child || child === 0));
    return element;
  };

  // The current value of a colour such as "--ink", for drawing on a canvas.
  rocnb.colour = (variable) => getComputedStyle(root).getPropertyValue(variable).trim();

  function setTheme(theme) {
    if (root.dataset.theme === theme) return;
    root.dataset.theme = theme;
    document.dispatchEvent(new Event("rocnb-theme"));
  }

  async function enliven(element) {
    rocnb.enlivenTables(element);
    await Promise.all([...element.querySelectorAll(".timeline")].map((each) => rocnb.timeline(each)));
  }

  function open(part) {
    if (!opened.has(part)) opened.set(part, fill(part));
    return opened.get(part);
  }

  async function fill(part) {
    const packed = part.querySelector(":scope > script.html");
    if (packed) part.innerHTML = await rocnb.unpackText(packed.text);
    await enliven(part);
    await setups.get(part.dataset.part)?.(part);
  }

  rocnb.showTab = (name) => {
    for (const tab of document.querySelectorAll("[data-tab]")) {
      const chosen = tab.dataset.tab === name;
      tab.ariaSelected = chosen;
      tab.tabIndex = chosen ? 0 : -1;
      document.getElementById(`part-${tab.dataset.tab}`).hidden = !chosen;
    }
    return open(document.getElementById(`part-${name}`));
  };

  // `target` has any of start_ns, end_ns, kernel, range, call and copy, each as text.
  rocnb.show = async (target) => {
    if (document.getElementById("part-timeline")) await rocnb.showTab("timeline");
    const timelines = [...document.querySelectorAll(".timeline")];
    for (const element of timelines) (await rocnb.timeline(element)).show(target);
    timelines[0]?.scrollIntoView({ block: "nearest" });
  };

  document.addEventListener("click", ({ target }) => {
    const tab = target.closest("[data-tab]");
    const link = target.closest("[data-show]");
    if (tab) rocnb.showTab(tab.dataset.tab);
    else if (link && getSelection().isCollapsed) rocnb.show(JSON.parse(link.dataset.show));
  });

  document.addEventListener("keydown", ({ target, key }) => {
    if (key === "Enter" && target.matches("[data-show], th")) target.click();
    if (!target.matches("[data-tab]")) return;
    const next = { ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling }[key];
    next?.focus();
    next?.click();
  });

  function followTheme() {
    const dark = matchMedia("(prefers-color-scheme: dark)");
    dark.onchange = () => setTheme(dark.matches ? "dark" : "light");
    dark.onchange();
    if (!framed) return;
    addEventListener("message", ({ source, data }) => {
      if (source === parent && data.rocnbTheme) setTheme(data.rocnbTheme);
    });
    parent.postMessage({ rocnbAsksTheme: true }, "*");
  }

  function reportHeight() {
    const report = () => parent.postMessage({ rocnbHeight: Math.ceil(document.body.offsetHeight) }, "*");
    new ResizeObserver(report).observe(document.body);
    // The notebook starts listening only once the frame has loaded, and then sends the theme.
    addEventListener("message", report);
    report();
  }

  rocnb.start = async () => {
    root.classList.toggle("framed", framed);
    followTheme();
    if (framed) reportHeight();
    if (!document.querySelector("[data-tab]")) await enliven(document.body);
    await Promise.all([...document.querySelectorAll("[data-part]:not([hidden])")].map(open));
    if (!document.querySelector(".timeline, [data-tab^=timeline]")) root.classList.add("no-timeline");
    root.dataset.ready = "";
  };
})();
