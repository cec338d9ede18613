// Element construction and payload decoding. Strings become text nodes, never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const ARRAY_TYPES = { int32: Int32Array, float32: Float32Array, float64: Float64Array };

export const getElement = (id) => document.getElementById(id);

/** Create an HTML element. Attributes named `on…` are event handlers; false children are skipped. */
export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  setChildren(element, ...children);
  return element;
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

export function createLink(text, onclick) {
  return createElement("button", { class: "link", onclick }, text);
}

function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}

/** The inverse of `encode_payload` in html_page.py. */
export async function loadPayload() {
  const compressed = new Blob([decodeBase64(getElement("payload").textContent)]);
  const stream = compressed.stream().pipeThrough(new DecompressionStream("deflate"));
  return JSON.parse(await new Response(stream).text(), (_, value) =>
    value?.dtype ? new ARRAY_TYPES[value.dtype](decodeBase64(value.base64).buffer) : value,
  );
}
