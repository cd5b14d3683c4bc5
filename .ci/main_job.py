"""Runs an installed `kancha` on the example in the working folder, as a user would: `python main_job.py KANCHA`."""

import json
import re
import subprocess
import sys

import openai

KANCHA = sys.argv[1]
QUESTION = "How many days of annual leave do I get?"

asked = json.loads(subprocess.run([KANCHA, "ask", QUESTION, "--json"], stdout=subprocess.PIPE, check=True).stdout)
assert "27" in asked["answer"], asked
assert (asked["sources"][0]["file"], asked["sources"][0]["page"]) == ("leave.pdf", 1), asked

with subprocess.Popen([KANCHA, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
    try:
        url = re.search(r"http://\S+", server.stderr.readline())[0]
        sdk = openai.OpenAI(base_url=url, api_key="none", _strict_response_validation=True)
        response = sdk.responses.create(model="helper", input=QUESTION)
        assert response.output[-1].content[0].annotations[0].filename == "leave.pdf", response
        chunks = sdk.chat.completions.create(
            model="helper", messages=[{"role": "user", "content": QUESTION}], stream=True
        )
        assert "27" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    finally:
        server.terminate()
print(f"{asked['model']}: {asked['answer']}")
