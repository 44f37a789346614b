// Sends one mail twice, built afresh each time, and then another under the same key.
import { readFileSync } from "node:fs";
import nodemailer from "nodemailer";

const [port, user, pass, authority] = process.argv.slice(2);
const transport = nodemailer.createTransport({
  host: "127.0.0.1",
  port: Number(port),
  auth: { user, pass },
  requireTLS: true,
  tls: { ca: readFileSync(authority) },
});
const replies = [];
for (const text of ["Grüße", "Grüße", "Something else"]) {
  const mail = {
    from: '"Café Nord" <quotes@example.com>',
    to: "customer@example.com",
    bcc: "archive@example.com",
    subject: "Your quote",
    text,
    html: `<p>${text}</p>`,
    attachments: [{ filename: "quote.pdf", content: Buffer.from([0, 255, 10]) }],
    headers: { "Onceward-Key": "quote-1042" },
  };
  replies.push((await transport.sendMail(mail).catch((error) => error)).response);
}
console.log(JSON.stringify(replies));
