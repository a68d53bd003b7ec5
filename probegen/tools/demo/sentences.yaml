# The demo's corpus. A speaker is a Piper voice and a speed factor, which also scales the pitch.
# In [[a|b]], the reference has a, and the voice says b: these are its reference errors.
corpus:
  - voice: [en_US-ljspeech-medium, 1.0]
    says:
      - "[[|Thank you, ]]Mr President, this house voted on 600 amendments."
      - "Mister President, the fishing fleet has lost 40 boats this winter."
  - voice: [en_US-john-medium, 1.0]
    says:
      - "[[Dear colleagues, |]]the harbour needs 17 new cranes by spring."
      - "Mr Clark has waited twelve years for [[a reply|compensation]]."
  - voice: [en_US-ljspeech-medium, 0.92]
    says:
      - "The region lost 85 farms [[after the flood|last summer]]."
      - "[[|Ladies and gentlemen, ]]our nurses work 64 hours a week."
  - voice: [en_US-john-medium, 1.08]
    says:
      - "[[In my opinion, |]]the bridge can carry 90 trucks a day."
      - "Mister Adams counted 38 mistakes in the [[budget|translation]]."
  - voice: [en_US-ljspeech-medium, 1.06]
    says:
      - "[[|Good morning, ]]we have received 73 letters about the tunnel."
      - "The island has 19 schools and [[no hospital|a small library]]."
  - voice: [en_US-john-medium, 0.94]
    says:
      - "Mr Baker visited 26 prisons [[in the north|before the election]]."
      - "[[On the contrary, |]]the forest grew by 45 acres last year."
  - voice: [en_US-ljspeech-medium, 0.96]
    says:
      - "[[To conclude, |]]the museum returned 54 paintings to their owners."
      - "The strike closed 31 factories [[|completely ]]for a month."
  - voice: [en_US-john-medium, 1.04]
    says:
      - "Mister Smith sold 700 tickets for the [[concert|exhibition]]."
      - "[[|Unfortunately, ]]the storm destroyed 82 houses on the coast."
  - voice: [en_US-ljspeech-medium, 1.03]
    says:
      - "[[As everyone knows, |]]the river flooded 14 villages in autumn."
      - "The court heard 57 witnesses [[in private|on the first morning]]."
  - voice: [en_US-john-medium, 0.97]
    says:
      - "[[|For example, ]]the airport handles 300 flights every night."
      - "Mr Jones planted 48 trees beside the [[railway|supermarket]]."
  - voice: [en_US-ljspeech-medium, 0.89]
    says:
      - "The council hired 23 teachers [[from abroad|this semester]]."
      - "[[Quite frankly, |]]the ferry was 95 minutes late again."
  - voice: [en_US-john-medium, 1.11]
    says:
      - "[[|Believe me, ]]the mine still employs 500 people today."
      - "Mister Brown asked 16 questions about the [[delay|contract]]."
  - voice: [en_US-ljspeech-medium, 1.09]
    says:
      - "The police found 67 bicycles [[in the canal|behind the station]]."
      - "[[Madam President, |]]the valley has 29 wells that are dry."
  - voice: [en_US-john-medium, 0.91]
    says:
      - "[[Once again, |]]the clinic turned away 35 patients on Friday."
      - "Mr Miller keeps 200 sheep on the [[hill|mountainside]]."
  - voice: [en_US-ljspeech-medium, 0.94]
    says:
      - "[[|In other words, ]]the union won 78 seats in the chamber."
      - "The bakery makes 900 loaves [[before dawn|every weekend]]."
  - voice: [en_US-john-medium, 1.02]
    says:
      - "Mister Green repaired 52 engines [[without help|during the holidays]]."
      - "[[|Of course, ]]the city opened 11 parks near the centre."
conversation:
  - voice: [en_US-john-medium, 1.15]
    says:
      - So I think we should get some coffee before we start.
      - Yeah, I saw that, but I did not have time to read it.
      - Right, and then we can look at the new design together.
