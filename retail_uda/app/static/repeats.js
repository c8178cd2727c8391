/** Noticing a camera that has hung, but goes on sending its last picture. */

import { make } from "./common.js";

const LOOK_MILLISECONDS = 90;
const NOISY_LOOKS = 5;
/** A virtual camera has no noise, so its picture also repeats whenever nothing moves. */
const VIRTUAL_MILLISECONDS = 60000;

/** Many pixels have gone up a little and many down. Neither a moving thing nor a change of light does that. */
function differByNoise(before, now) {
  const steps = Array.from(now, (level, at) => level - before[at]);
  const share = (sign) => steps.filter((step) => step * sign > 0 && step * sign < 8).length / steps.length;
  return Math.min(share(1), share(-1)) > 0.05;
}

/** A camera that has once shown a sensor's noise is known for it, also after a reload, and must never repeat. */
export class Repeats {
  #context = make("canvas", { width: 48, height: 32 }).getContext("2d", { willReadFrequently: true });
  #memory;
  #last = null;
  #lookedAt = -Infinity;
  #changedAt = performance.now();
  #noisyLooks = 0;
  #hung = false;

  constructor(deviceId) {
    this.#memory = `till-noise-${deviceId}`;
    this.#context.imageSmoothingEnabled = false; // Smoothing would average the noise away.
  }

  /** Call it for each frame. */
  isHung(video) {
    if (performance.now() - this.#lookedAt > LOOK_MILLISECONDS) this.#look(video);
    return this.#hung;
  }

  #look(video) {
    const { width, height } = this.#context.canvas;
    this.#context.drawImage(video, 0, 0, width, height);
    const pixels = this.#context.getImageData(0, 0, width, height).data;
    const [last, noisy] = [this.#last ?? pixels, Boolean(localStorage.getItem(this.#memory))];
    const same = pixels.every((level, at) => level === last[at]);
    [this.#last, this.#lookedAt] = [pixels, performance.now()];
    if (!same) this.#changedAt = this.#lookedAt;
    this.#hung = same && (noisy || this.#lookedAt - this.#changedAt > VIRTUAL_MILLISECONDS);
    if (noisy) return;
    this.#noisyLooks = differByNoise(last, pixels) ? this.#noisyLooks + 1 : 0;
    if (this.#noisyLooks >= NOISY_LOOKS) localStorage.setItem(this.#memory, "seen");
  }
}
