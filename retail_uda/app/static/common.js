/** Elements, calls to the server and messages, for every tab. */

const BASE = location.origin + location.pathname.replace(/\/?$/, "/");
const DOUBLE_TAP_MILLISECONDS = 300;
const GOOD_NEWS_MILLISECONDS = 12000;
const NO_SERVER = "The server does not answer. Check that it is running and that the network is connected.";

/** Strings become text nodes, so a product's name is never read as markup. Empty children are left out. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const heading = (text) => make("h2", {}, text);
export const hint = (text) => make("p", { className: "hint" }, text);
export const row = (...children) => make("div", { className: "row" }, ...children);
export const button = (label, action, kind = "") =>
  make("button", { type: "button", onclick: safely(action), className: `button ${kind}` }, label);

/** A panel's elements, by their data-part. */
export const partsOf = (panel) =>
  Object.fromEntries([...panel.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));

export const counted = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const token = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** An id as part of an address. An old model's may hold bytes that are not UTF-8. */
export const inPath = (text) => encodeURIComponent(text.replace(/\p{Surrogate}/gu, "\ufffd"));
export const productPath = (product) => `v1/products/${inPath(product)}`;
export const address = (path, query) => `${BASE}${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
export const image = (src, alt = "") => make("img", { src, alt, loading: "lazy" });
export const picture = (product) => image(address(`${productPath(product)}/picture`));

/** A blob in an element. The browser lets go of it once it is drawn. */
export function imageOf(blob, alt) {
  const element = make("img", { src: URL.createObjectURL(blob), alt });
  element.onload = element.onerror = () => URL.revokeObjectURL(element.src);
  return element;
}

/** A button that has only just appeared takes no tap, which was meant for what stood there before. */
export function settling(element) {
  element.disabled = true;
  element.classList.add("settling");
  setTimeout(() => element.removeAttribute("disabled"), DOUBLE_TAP_MILLISECONDS);
  return element;
}

export function tile(product, pick) {
  const choice = button(picture(product.product), () => pick(product), "tile");
  choice.append(make("span", {}, product.name));
  return settling(choice);
}

/** Call the server for JSON or a photo. A failure throws an Error whose message staff can read. */
export async function call(method, path, { query, body, json, seconds = 120, keepalive } = {}) {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 1000 * seconds);
  const sent = json ? { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } } : { body };
  let response;
  let content = null;
  try {
    response = await fetch(address(path, query), { method, keepalive, signal: patience.signal, ...sent });
    const isPhoto = response.headers.get("Content-Type")?.startsWith("image/");
    if (response.status !== 204) content = await (isPhoto ? response.blob() : response.json());
  } catch {
    throw new Error(response?.status === 500 ? "The server could not do that. Its log says why." : NO_SERVER);
  } finally {
    clearTimeout(timer);
  }
  if (!response.ok) throw Object.assign(new Error(content.error), content, { status: response.status });
  return content;
}

export const mayChangeRange = async () => (await call("GET", "staff/role")) === "staff";

// The page has one message, which floats over it, so that none is out of sight or left behind.
const notice = make("div", { className: "till notice", role: "status", hidden: true });
document.body.append(notice);
let noticeTimer;

export function clearMessage() {
  clearTimeout(noticeTimer);
  notice.hidden = true;
  notice.replaceChildren();
}

function showMessage(kind, text, action) {
  clearMessage();
  notice.dataset.kind = kind;
  notice.append(make("span", {}, text), action);
  notice.hidden = false;
}

export const complain = (text) => showMessage("problem", text, button("Close", clearMessage));

export function say(text, undo) {
  showMessage("done", text, undo ? button("Undo", undo) : "");
  noticeTimer = setTimeout(clearMessage, GOOD_NEWS_MILLISECONDS);
}

/** Something that staff do. It ends the last message, and shows what goes wrong. */
export function safely(action) {
  return async (...values) => {
    clearMessage();
    try {
      await action(...values);
    } catch (error) {
      complain(error.message);
    }
  };
}

/** Run `action` each time that the panel's tab is opened, since other tills change things meanwhile. */
export function whenShown(panel, action) {
  let shown = false;
  new ResizeObserver(() => {
    if (shown === Boolean(panel.offsetParent)) return;
    shown = !shown;
    if (shown) safely(action)();
    else clearMessage();
  }).observe(panel);
}

/** Resolves to the key of the choice that staff press, or to "" if they back out. */
export function ask(question, explanation, choices, backOut = "Cancel") {
  const buttons = Object.entries({ "": backOut, ...choices }).map(
    ([value, label]) => label && make("button", { value, className: "button" }, label),
  );
  const form = make("form", { method: "dialog" }, heading(question), make("p", {}, explanation), row(...buttons));
  const dialog = document.body.appendChild(make("dialog", { className: "till" }, form));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}
