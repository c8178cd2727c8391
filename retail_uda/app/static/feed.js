/** Sends the camera's frames to the server, and knows for how long its reply can be believed. */

import { camera } from "./camera.js";
import { call, sleep, token } from "./common.js";

const FRAME_MILLISECONDS = 100;
const RETRY_MILLISECONDS = 500;
/** A reply says nothing about the counter once its frame is this old. */
const FRESH_MILLISECONDS = 850;
/** The server looks for products in a view's first frame before it replies. No answer is on show meanwhile. */
const FIRST_FRAME_MILLISECONDS = 4000;
const SLOW = "The server is too slow to follow the camera, or does not answer.";

export function tillName() {
  if (!localStorage.getItem("till-name")) localStorage.setItem("till-name", `Till ${token().slice(-4)}`);
  return localStorage.getItem("till-name");
}

class Feed {
  #watchers = [];
  #path = `staff/tills/${token()}`;
  #reply = null;
  #problem = "";
  #waitingSince = Infinity;
  #believedFrom = 0;

  /** Frames come from whichever viewfinder is on show. The server counts the items only of one that has `onReply`. */
  watch(viewfinder, onReply) {
    if (this.#watchers.push({ viewfinder, onReply }) === 1) this.#send();
  }

  /** The items that are there now, or null where that is not known. */
  get items() {
    const reply = this.#reply;
    const fresh = reply?.at > Math.max(this.#believedFrom, performance.now() - FRESH_MILLISECONDS);
    return fresh && reply.view === camera.view ? reply.items : null;
  }

  /** What is wrong with the server, or "". */
  get problem() {
    const overdue = performance.now() - this.#waitingSince > FRESH_MILLISECONDS - 2 * FRAME_MILLISECONDS;
    return this.#problem || (overdue ? SLOW : "");
  }

  /** Distrust the replies to all frames so far, which do not know of a correction yet. */
  forget() {
    this.#believedFrom = performance.now();
  }

  crop(key) {
    return call("GET", `${this.#path}/${key}`, { seconds: 10 });
  }

  /** One frame at a time, and always the newest, so that no queue can build up. */
  async #send() {
    for (let sent = 0; ; ) {
      const { viewfinder, onReply } = this.#watchers.find((own) => own.viewfinder.visible) ?? this.#watchers[0];
      const [frame, view] = [viewfinder.grab(Math.max(sent, performance.now() - 3 * FRAME_MILLISECONDS)), camera.view];
      sent = frame?.at ?? sent;
      const pause = sleep(frame ? FRAME_MILLISECONDS : FRAME_MILLISECONDS / 4);
      try {
        if (frame) await this.#ask(frame, view, onReply);
      } catch (error) {
        [this.#reply, this.#problem] = [null, error.message];
        await sleep(RETRY_MILLISECONDS);
      }
      await pause;
    }
  }

  async #ask({ jpeg, at }, view, onReply) {
    const grace = view === this.#reply?.view ? 0 : FIRST_FRAME_MILLISECONDS;
    this.#waitingSince = Math.min(this.#waitingSince, at + grace);
    const query = { view, seconds: at / 1000, ...(onReply && { till: tillName() }) };
    const reply = await call("POST", this.#path, { query, body: jpeg, seconds: 5 });
    [this.#reply, this.#problem] = [{ items: reply.items, at, view }, ""];
    if (performance.now() - at < FRESH_MILLISECONDS) this.#waitingSince = Infinity;
    dispatchEvent(new CustomEvent("till-answer", { detail: performance.now() - at }));
    onReply?.(reply);
  }
}

export const feed = new Feed();

/** Photos in which the server saw nothing but the counter that it knows. */
export const unoutlined = new WeakSet();

/** The marked area, or with `cut` the newest item in it, as it will be when it is recognised. */
export async function takePhoto(viewfinder, { cut }) {
  const item = feed.items?.[0];
  const photo = await viewfinder.photo(cut ? item?.box : undefined);
  if (!item) unoutlined.add(photo);
  return photo;
}
