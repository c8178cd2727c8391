/** The till's one camera and its marked area, which every tab shares and the browser remembers. */

const PROBLEMS = {
  NotAllowedError: "The browser was not allowed to use the camera. Allow it in the address bar, then press Try again.",
  NotFoundError: "No camera was found. Plug one in and press Try again, or choose a photo instead.",
  NotReadableError: "Another program is using the camera. Close it, then press Try again.",
  OverconstrainedError: "This till's camera is not connected. Plug it in, or choose another.",
  insecure: "The browser allows a camera only on localhost or over https. Ask whoever set up this till.",
  ended: "The camera was disconnected. Plug it in again.",
};
const SMALLEST_AREA = 0.15;
const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);

/** It sends `change` whenever any of its fields has changed. */
export const camera = Object.assign(new EventTarget(), {
  stream: null,
  problem: "",
  devices: [],
  /** In shares of the frame. */
  area: JSON.parse(localStorage.getItem("till-area")) ?? { x: 0.22, y: 0.12, width: 0.56, height: 0.76 },
  /** Goes up with each new stream or area, whose counter the server must learn afresh. */
  view: 0,
});
let openings = 0;

function change(fields) {
  Object.assign(camera, fields);
  camera.dispatchEvent(new Event("change"));
}

export async function openCamera() {
  if (!navigator.mediaDevices) return change({ problem: PROBLEMS.insecure });
  const [opening, chosen] = [++openings, localStorage.getItem("till-camera")];
  const which = chosen ? { deviceId: { exact: chosen } } : { facingMode: "environment" };
  camera.stream?.getVideoTracks()[0].stop(); // A tablet runs only one of its cameras at a time.
  change({ stream: null, view: camera.view + 1 });
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { ...which, width: { ideal: 1280 } } });
    const [track] = stream.getVideoTracks();
    if (opening !== openings) return track.stop();
    track.onended = () => change({ stream: null, problem: PROBLEMS.ended });
    change({ stream, problem: "" });
  } catch (error) {
    if (opening === openings) change({ problem: PROBLEMS[error.name] ?? PROBLEMS.NotFoundError });
  }
  await listDevices();
}

async function listDevices() {
  const devices = await navigator.mediaDevices.enumerateDevices();
  change({ devices: devices.filter(({ kind, deviceId }) => kind === "videoinput" && deviceId) });
}

export function chooseCamera(deviceId) {
  localStorage.setItem("till-camera", deviceId);
  return openCamera();
}

export function moveArea(resize, from, right, down) {
  const { x, y, width, height } = from;
  const area = resize
    ? { x, y, width: clamp(width + right, SMALLEST_AREA, 1 - x), height: clamp(height + down, SMALLEST_AREA, 1 - y) }
    : { x: clamp(x + right, 0, 1 - width), y: clamp(y + down, 0, 1 - height), width, height };
  localStorage.setItem("till-area", JSON.stringify(area));
  change({ area, view: camera.view + 1 });
}

navigator.mediaDevices?.addEventListener("devicechange", async () => {
  const before = camera.devices.length;
  await listDevices();
  if (!camera.stream && camera.devices.length > before) await openCamera();
});
openCamera();
