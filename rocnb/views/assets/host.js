// Runs in the notebook, as the frame's onload: passes the theme in, and takes the page's height.
const frame = this;
frame.rocnbLink?.abort();
const link = (frame.rocnbLink = new AbortController());
const tellTheme = () => {
  if (!frame.isConnected) return link.abort();
  const [red, green, blue] = getComputedStyle(frame).color.match(/[\d.]+/g).map(Number);
  const light = document.body.dataset.jpThemeLight;
  const dark = light ? light === 'false' : red + green + blue > 384;
  frame.style.colorScheme = dark ? 'dark' : 'light';
  frame.contentWindow.postMessage({ rocnbTheme: frame.style.colorScheme }, '*');
};
const watcher = new MutationObserver(tellTheme);
for (const node of [document.documentElement, document.body]) watcher.observe(node, { attributes: true });
link.signal.onabort = () => watcher.disconnect();
window.addEventListener('message', ({ source, data }) => {
  if (!frame.isConnected) return link.abort();
  if (source !== frame.contentWindow) return;
  if (data.rocnbAsksTheme) tellTheme();
  if (data.rocnbHeight > 0) {
    frame.style.height = data.rocnbHeight + 'px';
    frame.previousElementSibling.style.display = 'none';
  }
}, { signal: link.signal });
tellTheme();
