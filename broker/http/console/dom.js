// Builds and updates elements. Text only ever becomes a text node or an attribute, so no name or body is markup.

/** @import { Content } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** Marks a form whose work is under way. A refresh leaves it. */
export const BUSY = "data-busy";

const SVG = new Set(["svg", "path", "line"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onpointermove", "onpointerleave"];

/**
 * @param {Content} content
 * @returns {Node[]}
 */
function nodes(content) {
  return [content]
    .flat(4)
    .filter((leaf) => leaf !== false && leaf !== null && leaf !== undefined)
    .map((leaf) => (leaf instanceof Node ? leaf : document.createTextNode(String(leaf))));
}

/**
 * @param {string} selector A tag, and any classes after dots.
 * @param {Attributes} attributes
 * @param {...Content} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  if (classes.length > 0) element.classList.add(...classes.filter(Boolean));
  for (const child of children.flatMap(nodes)) element.append(child);
  return element;
}

/**
 * Makes `parent` hold `content`, changing only what differs, so that focus, selection and typing survive a refresh.
 * @param {Element} parent
 * @param {Content} content
 */
export function patch(parent, content) {
  const fresh = nodes(content);
  const old = [...parent.childNodes];
  for (const [index, node] of fresh.entries()) {
    const current = old[index];
    if (!current) parent.append(node);
    else if (current.nodeName !== node.nodeName || keyOf(current) !== keyOf(node)) current.replaceWith(node);
    else if (current instanceof Element && node instanceof Element) morph(current, node);
    else if (current.nodeValue !== node.nodeValue) current.nodeValue = node.nodeValue;
  }
  for (const extra of old.slice(fresh.length)) extra.remove();
}

/**
 * An element whose `data-key` changes is replaced, so that a click or the focus never passes to another item.
 * @param {Node} node
 */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * @param {Element} current
 * @param {Element} fresh
 */
export function morph(current, fresh) {
  for (const name of current.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== BUSY) current.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  for (const handler of HANDLERS) Reflect.set(current, handler, Reflect.get(fresh, handler));
  // A box that reports its changes shows the page's state. One in a form keeps its own.
  if (current instanceof HTMLInputElement && current.onchange) current.checked = fresh.hasAttribute("checked");
  patch(current, [...fresh.childNodes]);
}
