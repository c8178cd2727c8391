/** Adding a product from a few photos. */

import { ask, button, call, imageOf, productPath, safely, say, token } from "./common.js";
import { feed, takePhoto, unoutlined } from "./feed.js";
import { Viewfinder } from "./viewfinder.js";

const MOST_PHOTOS = 20;
const handedOver = [];

/** Open the Products tab with this photo in its form. */
export function addProduct(photo) {
  handedOver[0] = photo;
  [...document.querySelectorAll("button[role=tab]")].find((tab) => tab.textContent.trim() === "Products").click();
}

/** Says what was done, or nothing. Where the server has a doubt, staff take its offer, insist, or leave it. */
async function enrol(product, query, body) {
  try {
    const added = await call("POST", productPath(product), { query, body });
    if (!query.name) return `The photos were added to ${added.name}.`;
    return `${added.name} was added. The tills recognise it from now on.`;
  } catch (doubt) {
    if (doubt.status !== 409) throw doubt;
    const existing = doubt.existing && (await call("GET", productPath(doubt.existing)));
    const choice = await ask("Is this right?", doubt.message, {
      add: doubt.offer === "add" && `Add the photos to ${existing.name}`,
      restore: doubt.offer === "restore" && `Restore ${existing.name}`,
      insist: "Add it all the same",
    });
    if (choice === "add") return enrol(doubt.existing, { confirm: true }, body);
    if (choice === "insist") return enrol(product, { ...query, confirm: true }, body);
    if (choice !== "restore") return "";
    await call("PATCH", productPath(doubt.existing), { json: { removed: false } });
    return `${existing.name} is on sale again.`;
  }
}

/** Enrolling a number that is on sale would rename its product, so that needs asking first. */
async function enrolNumbered(number, name, body) {
  if (/^\.\.?$/.test(number)) throw new Error("A product's number cannot be only a dot or two.");
  const owner = await call("GET", productPath(number)).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (!owner || owner.removed) return enrol(number, { name }, body);
  const offer = { add: `Add the photos to ${owner.name}` };
  const agreed = owner.name === name || (await ask("Is this right?", `${number} belongs to ${owner.name}.`, offer));
  return agreed ? enrol(number, {}, body) : "";
}

/** A photo of the empty counter would have every till ring the counter up. */
async function showAProduct(photos) {
  const number = photos.findIndex((photo) => unoutlined.has(photo)) + 1;
  const doubt = `Nothing was outlined in photo ${number}, so it may show only the counter. Tap it to discard it.`;
  return !number || ask("Is this right?", doubt, { insist: "Add it all the same" });
}

/** Returns a function to call when the tab is shown, which takes up the photo of `addProduct`. */
export function adding(parts, onAdded) {
  const viewfinder = new Viewfinder(parts.camera);
  /** Each photo, by its button. */
  const photos = new Map();

  async function keep(photo) {
    if (photos.size >= MOST_PHOTOS) throw new Error(`A product takes at most ${MOST_PHOTOS} photos at a time.`);
    const preview = await call("POST", "staff/preview", { body: photo });
    const thumbnail = button(imageOf(preview, "Photo"), () => discard(thumbnail));
    photos.set(Object.assign(thumbnail, { title: "Tap to discard" }), photo);
    parts.shots.append(thumbnail);
  }

  function discard(thumbnail) {
    photos.delete(thumbnail);
    thumbnail.remove();
  }

  function empty() {
    parts.name.value = parts.number.value = "";
    for (const thumbnail of photos.keys()) discard(thumbnail);
  }

  async function add() {
    const [name, number, form] = [parts.name.value.trim(), parts.number.value.trim(), new FormData()];
    if (!photos.size) throw new Error("Take at least one photo of the product first.");
    if (!name) throw new Error("Type the product's name first.");
    if (!(await showAProduct([...photos.values()]))) return;
    for (const photo of photos.values()) form.append("photos", photo);
    const done = await (number ? enrolNumbered(number, name, form) : enrol(`new-${token()}`, { name }, form));
    if (!done) return;
    empty();
    await onAdded();
    say(done);
  }

  parts.shoot.onclick = safely(async () => keep(await takePhoto(viewfinder, { cut: true })));
  parts.files.onchange = safely(async () => {
    const files = [...parts.files.files];
    parts.files.value = "";
    for (const file of files) await keep(file);
  });
  parts.add.onclick = safely(async () => {
    parts.add.disabled = true;
    try {
      await add();
    } finally {
      parts.add.disabled = false;
    }
  });
  feed.watch(viewfinder);
  setInterval(() => {
    const items = viewfinder.checkProblem() ? [] : (feed.items ?? []);
    viewfinder.outline(items.slice(0, 1));
  }, 100);
  return async function takeHandedOver() {
    const photo = handedOver.pop();
    if (!photo || parts.form.hidden) return;
    empty();
    await keep(photo);
    parts.form.scrollIntoView({ block: "nearest" });
  };
}
