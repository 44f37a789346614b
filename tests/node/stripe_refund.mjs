// An application that asks for one refund until it has it. Each call has a fresh key.
import Stripe from "stripe";

const [base, token, charge, rounds] = process.argv.slice(2);
const httpClient = Stripe.createFetchHttpClient((url, init) =>
  fetch(url.replace(/^https:\/\/[^/]+/, base), init),
);
const stripe = new Stripe(token, { httpClient, telemetry: false });

const seen = [];
for (let round = 0; round < Number(rounds); round++) {
  try {
    seen.push(await stripe.refunds.create({ charge, amount: 1850 }, { maxNetworkRetries: 1 }));
    break;
  } catch ({ type, statusCode, code, message, headers }) {
    seen.push({ type, statusCode, code, message, intent: headers?.["onceward-intent-id"] });
  }
}
console.log(JSON.stringify(seen));
