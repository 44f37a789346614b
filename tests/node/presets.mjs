// One action through the door with a provider's own SDK: SDK BASE TOKEN TEXT.
const [sdk, base, token, text] = process.argv.slice(2);

const actions = {
  async slack() {
    const { WebClient } = await import("@slack/web-api");
    return (await new WebClient(token, { slackApiUrl: `${base}/` }).chat.postMessage({ channel: "C1", text })).ts;
  },
  async twilio() {
    const client = (await import("twilio")).default("ACXXXXXXXX", token);
    client.api.baseUrl = base;
    return (await client.messages.create({ to: "+15558675310", from: "+15017122661", body: text })).sid;
  },
  async github() {
    const { Octokit } = await import("@octokit/rest");
    const [github, shop] = [new Octokit({ auth: token, baseUrl: base }), { owner: "example", repo: "shop" }];
    await github.issues.create({ ...shop, title: text });
    return (await github.paginate(github.issues.listForRepo, shop)).length;
  },
  async gitlab() {
    const { Gitlab } = await import("@gitbeaker/rest");
    const gitlab = new Gitlab({ host: base, token });
    await gitlab.Issues.create("example/shop", text);
    return (await gitlab.Issues.all({ projectId: "example/shop" })).length;
  },
};

const said = await actions[sdk]().catch((error) => `${error.message} ${error.cause?.description ?? ""}`);
console.log(JSON.stringify(said));
