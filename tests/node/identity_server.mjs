// oidc-provider on loopback. Its sign-in page takes a POST of who is there, and of what the ID
// token and userinfo should each say. It prints its address, and stops when its input closes.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const [redirect] = process.argv.slice(2);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const people = new Map();

const provider = new Provider(issuer, {
  clients: [{ client_id: "onceward", client_secret: "secret", redirect_uris: [redirect] }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for tests"] },
  claims: { openid: ["sub", "idp"], email: ["email", "email_verified", "xms_edov"], groups: ["groups"] },
  conformIdTokenClaims: false,
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: (use) => ({ sub, ...people.get(sub)[use] }) }),
});
const serve = provider.callback();

server.on("request", async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return serve(request, response);
  const person = await json(request);
  people.set(person.sub, person);
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: person.sub, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, {
    login: { accountId: person.sub },
    consent: { grantId: await grant.save() },
  });
});
process.stdin.on("end", () => process.exit()).resume();
console.log(issuer);
