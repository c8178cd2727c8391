/** The camera's picture, unmirrored, with the area to drag and resize and an outline around each item. */

import { camera, chooseCamera, moveArea, openCamera } from "./camera.js";
import { button, make, sleep } from "./common.js";
import { Repeats } from "./repeats.js";

const LONGEST_SIDE = 512;
const FROZEN_MILLISECONDS = 700;
const STARTING_MILLISECONDS = 3000;
const FROZEN = "The camera's picture has frozen. Press Try again, or unplug it and plug it in again.";
const ARROWS = { ArrowLeft: [-0.02, 0], ArrowRight: [0.02, 0], ArrowUp: [0, -0.02], ArrowDown: [0, 0.02] };

function place(element, ...shares) {
  const [left, top, width, height] = shares.map((share) => `${(100 * share).toFixed(1)}%`);
  Object.assign(element.style, { left, top, width, height });
}

export class Viewfinder {
  #video = make("video", { autoplay: true, muted: true, playsInline: true });
  #handle = make("span", { className: "handle", title: "Drag to resize" });
  #outlines = make("div");
  #area = make("div", { className: "area", tabIndex: 0, title: "Drag to move" }, this.#outlines, this.#handle);
  #sentence = make("p");
  #trouble = make("div", { className: "trouble" }, this.#sentence, button("Try again", openCamera));
  #picker = make("select", { ariaLabel: "Camera", onchange: () => chooseCamera(this.#picker.value) });
  #canvas = make("canvas");
  #frameAt = -Infinity;
  /** When the picture counts as frozen, unless a frame comes first. */
  #dueAt = Infinity;
  #frameCallback = 0;

  constructor(parent) {
    parent.append(this.#video, this.#area, this.#trouble, this.#picker);
    this.#makeAreaMovable();
    camera.addEventListener("change", () => this.#refresh());
    this.#refresh();
  }

  get visible() {
    return Boolean(this.#video.offsetParent) && !document.hidden;
  }

  /** Why there is no picture, or "". It is shown over the picture too. */
  checkProblem() {
    if (!this.visible || !camera.stream) this.#dueAt = performance.now() + STARTING_MILLISECONDS;
    const problem = camera.problem || (performance.now() > this.#dueAt ? FROZEN : "");
    if (this.#sentence.textContent !== problem) this.#sentence.textContent = problem;
    this.#trouble.hidden = !problem;
    return problem;
  }

  /** The marked area as a JPEG, with the time at which the camera gave it. Null unless that was `after` this time. */
  grab(after, [left, top, right, bottom] = [0, 0, 1, 1]) {
    const [video, canvas, area] = [this.#video, this.#canvas, camera.area];
    const [x, y] = [area.x + left * area.width, area.y + top * area.height];
    const [width, height] = [(right - left) * area.width, (bottom - top) * area.height];
    if (!camera.stream || !this.visible || this.#area.onpointermove) return null;
    if (video.paused) video.play().catch(() => {});
    if (video.readyState < video.HAVE_CURRENT_DATA || this.#frameAt <= after) return null;
    const size = [width * video.videoWidth, height * video.videoHeight];
    const [across, down] = size.map((side) => Math.round(side * Math.min(1, LONGEST_SIDE / Math.max(...size))));
    if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context.imageSmoothingQuality = "medium";
    context.drawImage(video, x * video.videoWidth, y * video.videoHeight, ...size, 0, 0, across, down);
    // Not toBlob, which waits until the browser is idle.
    const bytes = atob(canvas.toDataURL("image/jpeg", 0.9).split(",")[1]);
    return { jpeg: Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)), at: this.#frameAt };
  }

  /** The marked area as it is now, or a box in it, as a file. */
  async photo(box) {
    for (let tries = 0; tries < 40 && !this.checkProblem(); tries++) {
      const frame = this.grab(performance.now() - FROZEN_MILLISECONDS, box);
      if (frame) return new Blob([frame.jpeg]);
      await sleep(50);
    }
    throw new Error("The camera shows nothing. Choose a photo instead.");
  }

  /** Only the item whose answer is shown gets its colour. */
  outline(items, answered) {
    const outlines = this.#outlines;
    while (outlines.children.length > items.length) outlines.lastChild.remove();
    items.forEach((item, number) => {
      const outline = outlines.children[number] ?? outlines.appendChild(make("span", { className: "outline" }));
      const [left, top, right, bottom] = item.box;
      place(outline, left, top, right - left, bottom - top);
      outline.dataset.status = item === answered ? item.state : "other";
    });
  }

  #refresh() {
    const { area, stream, devices } = camera;
    place(this.#area, area.x, area.y, area.width, area.height);
    this.#area.hidden = !stream;
    const deviceId = stream?.getVideoTracks()[0].getSettings().deviceId ?? "";
    if (this.#video.srcObject !== stream) {
      this.#video.srcObject = stream;
      this.#dueAt = performance.now() + STARTING_MILLISECONDS;
      this.#video.cancelVideoFrameCallback(this.#frameCallback);
      this.#awaitFrame(new Repeats(deviceId));
    }
    this.#picker.replaceChildren(
      ...devices.map((own, at) => new Option(own.label || `Camera ${at + 1}`, own.deviceId)),
    );
    this.#picker.value = deviceId;
    this.#picker.hidden = devices.length < (stream ? 2 : 1);
    this.checkProblem();
  }

  /** The picture of a hung camera counts as no frame. */
  #awaitFrame(repeats) {
    this.#frameCallback = this.#video.requestVideoFrameCallback(() => {
      this.#awaitFrame(repeats);
      if (!this.visible || repeats.isHung(this.#video)) return;
      this.#frameAt = performance.now();
      this.#dueAt = this.#frameAt + FROZEN_MILLISECONDS;
    });
  }

  #makeAreaMovable() {
    const area = this.#area;
    area.onpointerdown = (start) => {
      const [from, frame] = [camera.area, this.#video.getBoundingClientRect()];
      area.setPointerCapture(start.pointerId);
      area.onpointermove = (now) => {
        const [right, down] = [now.clientX - start.clientX, now.clientY - start.clientY];
        moveArea(start.target === this.#handle, from, right / frame.width, down / frame.height);
      };
    };
    area.onlostpointercapture = () => {
      area.onpointermove = null;
    };
    area.onkeydown = (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      moveArea(event.shiftKey, camera.area, ...ARROWS[event.key]);
    };
  }
}
