/** Two cameras that a test can point at anything, freeze and unplug. They show one canvas, the rear one with noise. */

const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 180 });
const rig = { scene: null, frozen: false, repeating: false, plugged: ["rear", "front"], track: null };
window.rig = rig;

rig.show = async (address) => {
  const scene = Object.assign(new Image(), { src: address });
  await scene.decode();
  rig.scene = scene;
};

const now = performance.now.bind(performance);
/** Milliseconds by which a test has put the page's clock forward. */
rig.skipped = 0;
performance.now = () => now() + rig.skipped;

rig.plug = (names) => {
  rig.plugged = names;
  if (!names.includes(rig.track.getSettings().deviceId)) {
    rig.track.stop();
    rig.track.dispatchEvent(new Event("ended"));
  }
  navigator.mediaDevices.dispatchEvent(new Event("devicechange"));
};

const noise = Object.assign(document.createElement("canvas"), { width: 320, height: 360 });
const specks = new ImageData(noise.width, noise.height);
let [seed, frames] = [1, 0];
for (let at = 0; at < specks.data.length; at += 4) {
  seed = (seed * 48271) % 2147483647;
  specks.data.fill(seed % 2 ? 255 : 0, at, at + 3)[at + 3] = 3;
}
noise.getContext("2d").putImageData(specks, 0, 0);

setInterval(() => {
  const context = canvas.getContext("2d");
  if (!rig.scene || rig.frozen) return;
  if (rig.repeating) return context.drawImage(canvas, 0, 0);
  context.drawImage(rig.scene, 0, 0);
  if (rig.track?.getSettings().deviceId === "rear") context.drawImage(noise, 0, -(frames++ % 180));
}, 100);

if (navigator.mediaDevices) {
  navigator.mediaDevices.enumerateDevices = async () =>
    rig.plugged.map((name) => ({ kind: "videoinput", deviceId: name, label: name }));

  navigator.mediaDevices.getUserMedia = async ({ video }) => {
    const deviceId = video.deviceId?.exact ?? rig.plugged[0];
    if (!rig.plugged.includes(deviceId))
      throw new DOMException("", deviceId ? "OverconstrainedError" : "NotFoundError");
    const stream = canvas.captureStream();
    rig.track = Object.assign(stream.getVideoTracks()[0], { getSettings: () => ({ deviceId }) });
    return stream;
  };
}
