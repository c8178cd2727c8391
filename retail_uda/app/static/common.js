"use strict";
const till = (window.till = { uploadToken: "" });

/** An element. Strings become text nodes, so a product's name is never read as markup. */
till.make = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

till.button = (label, onclick, className = "") => till.make("button", { onclick, className: `button ${className}` }, label);

/** A panel's elements, by their data-part. */
till.parts = (panel) => Object.fromEntries([...panel.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));

/** An id as part of an address. An old model's may hold bytes that are not UTF-8. */
till.inPath = (product) => encodeURIComponent(product.replace(/\p{Surrogate}/gu, "\ufffd"));
till.productPath = (product) => `v1/products/${till.inPath(product)}`;
till.picture = (product) => till.make("img", { src: `${till.productPath(product)}/picture`, alt: "", loading: "lazy" });

/** Call the server. A failure throws an Error whose message staff can read. */
till.call = async (method, path, body) => {
  const base = location.origin + location.pathname;
  const response = await fetch(new URL(path, base), { method, body }).catch(() => {
    throw new Error("The server does not answer. Check that it is running and that the network is connected.");
  });
  const content = await response.json().catch(() => ({ error: "The server could not do that. Try again." }));
  if (!response.ok) throw Object.assign(new Error(content.error), content, { status: response.status });
  return content;
};

/** Run an action, and show what goes wrong in `place`. */
till.reporting = (place, action) => async (...values) => {
  place.textContent = "";
  try {
    await action(...values);
  } catch (error) {
    place.textContent = error.message;
  }
};

till.matching = (products, query) => {
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const words = plain(query).split(/\s+/);
  return products.filter((product) => {
    const text = plain([product.name, product.product, ...Object.values(product.details)].join(" "));
    return words.every((word) => text.includes(word));
  });
};
