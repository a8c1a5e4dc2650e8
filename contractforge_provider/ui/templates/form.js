// Airflow's own API starts the run, under the user's login and rights.
document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const [button, problem] = [form.querySelector("button"), form.querySelector("[role=alert]")];
  const conf = JSON.parse(form.dataset.conf);
  for (const input of form.querySelectorAll("input")) {
    if (input.name !== "accept") conf[input.name] = input.type === "checkbox" ? input.checked : input.value.trim();
    else if (input.checked) (conf.accept ??= []).push(input.value);
  }
  button.disabled = true;
  try {
    const body = JSON.stringify({ logical_date: null, conf });
    const answer = await fetch(form.dataset.api, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    if (answer.status === 403) throw new Error("You may not trigger this DAG.");
    const run = await answer.json();
    if (!answer.ok) throw new Error(typeof run.detail === "string" ? run.detail : JSON.stringify(run.detail));
    const href = form.dataset.next.replace("/runs/RUN/", `/runs/${encodeURIComponent(run.dag_run_id)}/`);
    Object.assign((host ?? document).createElement("a"), { href }).click();
  } catch (error) {
    problem.textContent = `No run was started. ${error.message}`;
    button.disabled = false;
  }
});
