// Every page works without this. It adds live replies, kept drafts, and signing in by a link.

function signInFromLink(form) {
  const code = location.hash.slice(1);
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = code;
  if ("trusted" in form.dataset) form.submit();
  else document.getElementById("from-a-link").hidden = false;
}

function keepingTheEndInView(change) {
  const turns = document.getElementById("turns");
  const wasAtEnd = turns && turns.scrollHeight - turns.scrollTop - turns.clientHeight < 80;
  change();
  if (wasAtEnd) turns.scrollTop = turns.scrollHeight;
}

// One at a time: they are answered in order, and a browser has only six connections.
function followNextReply() {
  const reply = document.querySelector("[data-follow]");
  if (!reply) return;
  const source = new EventSource(reply.dataset.follow);
  // The server has rendered and escaped it.
  const show = (place, event) => keepingTheEndInView(() => (place.innerHTML = JSON.parse(event.data)));
  reply.classList.add("live");
  source.addEventListener("text", (event) => show(reply.querySelector(".prose"), event));
  source.addEventListener("open", () => reply.classList.remove("is-offline"));
  source.addEventListener("error", () => {
    const hasGivenUp = source.readyState === EventSource.CLOSED;
    reply.classList.toggle("is-offline", !hasGivenUp);
    reply.classList.toggle("live", !hasGivenUp);
  });
  source.addEventListener("end", (event) => {
    source.close();
    if ("thenReload" in reply.dataset) return location.reload();
    const hadFocus = reply.contains(document.activeElement);
    show(reply, event);
    for (const name of ["data-follow", "aria-busy"]) reply.removeAttribute(name);
    if (hadFocus) document.querySelector(".composer textarea")?.focus();
    followNextReply();
  });
}

// What is typed outlives another form, a session's end and an error page, in this tab alone.
function keepDraft(box, wasSent) {
  const { key } = box.form.dataset;
  const save = () => sessionStorage.setItem(key, box.value);
  sessionStorage.removeItem(wasSent); // it was taken, or else the server has put it back here
  box.value ||= sessionStorage.getItem(key) ?? "";
  box.addEventListener("input", save);
  box.form.addEventListener("submit", () => sessionStorage.setItem("sent", key));
  save();
}

function sendOnEnter(box) {
  box.addEventListener("keydown", (event) => {
    const hasKeyboard = matchMedia("(hover: hover)").matches; // a phone has no Shift-Enter
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
    event.preventDefault();
    box.form.requestSubmit();
  });
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.matches('[action="/sign-out"]')) sessionStorage.clear();
  if (submitter?.dataset.busy) {
    submitter.textContent = submitter.dataset.busy;
    submitter.disabled = true;
  }
  if (form.matches(".live [data-in-place]")) {
    event.preventDefault(); // what is being typed stays, and the stream brings the outcome
    const body = new URLSearchParams(new FormData(form));
    const answer = await fetch(form.action, { method: "POST", body, redirect: "manual" });
    if (answer.type !== "opaqueredirect") form.submit();
  }
});

const signIn = document.getElementById("sign-in");
if (signIn) {
  signInFromLink(signIn);
  addEventListener("hashchange", () => signInFromLink(signIn));
}
const turns = document.getElementById("turns");
if (turns && !location.hash) turns.scrollTop = turns.scrollHeight;
followNextReply();
const wasSent = sessionStorage.getItem("sent");
sessionStorage.removeItem("sent");
for (const box of document.querySelectorAll(".composer textarea")) {
  sendOnEnter(box);
  keepDraft(box, wasSent);
}
