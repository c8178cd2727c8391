/** Two cameras that a test can point at anything, freeze and unplug. They show one canvas. */

const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 180 });
const rig = { scene: null, frozen: false, plugged: ["rear", "front"], track: null };
window.rig = rig;

rig.show = async (address) => {
  const scene = Object.assign(new Image(), { src: address });
  await scene.decode();
  rig.scene = scene;
};

rig.plug = (names) => {
  rig.plugged = names;
  if (!names.includes(rig.track.getSettings().deviceId)) {
    rig.track.stop();
    rig.track.dispatchEvent(new Event("ended"));
  }
  navigator.mediaDevices.dispatchEvent(new Event("devicechange"));
};

setInterval(() => rig.scene && !rig.frozen && canvas.getContext("2d").drawImage(rig.scene, 0, 0), 100);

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
