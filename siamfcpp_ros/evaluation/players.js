const players = [...document.querySelectorAll("video")];
let leader = players[0];  // the one last touched; if each followed the others, they would chase one another
for (const player of players) {
  for (const touch of ["pointerenter", "pointerdown", "focus"]) player.addEventListener(touch, () => {
    player.playbackRate = leader.playbackRate;
    leader = player;
  });
  for (const change of ["play", "pause", "seeking", "ratechange", "timeupdate"]) player.addEventListener(change, () => {
    if (player !== leader) return;
    for (const other of players.filter(each => each !== leader)) {
      // A seek takes time, so a player that is a little behind plays faster instead.
      const behind = leader.currentTime - other.currentTime, near = Math.abs(behind) < (leader.paused ? 0.0001 : 0.4);
      other.playbackRate = leader.playbackRate + (near && !leader.paused ? 2 * behind * leader.playbackRate : 0);
      if (leader.paused) other.pause(); else other.play().catch(() => {});
      if (!near) other.currentTime = leader.currentTime;
    }
  });
}
document.addEventListener("click", event => {
  const link = event.target.closest("a[href*='#t=']");
  if (!link) return;
  event.preventDefault();
  for (const player of players) {
    player.pause();
    player.currentTime = Number(link.hash.slice(3));
  }
  leader.scrollIntoView({block: "center"});
});
