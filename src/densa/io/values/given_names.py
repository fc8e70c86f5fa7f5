"""Common given names in several languages. They need only be a fair part of any column of people's names."""

_NAMES = """
aaron abdul abigail adam adrian ahmad ahmed aisha alan albert alberto alejandro alessandro alex alexander alexandra
alfred ali alice alicia amanda amelia amina amir amit amy ana andre andrea andreas andrew andy angela anil anita ann
anna anne anthony antonio arjun arthur ashley barbara ben benjamin bernard beth betty bill bob bobby brad brandon brenda
brian bruce bruno carl carlos carmen carol caroline carolyn catherine charles charlie chen chloe chris christian
christina christine christopher claire claudia craig cynthia dan daniel daniela danielle danny dave david deborah debra
deepak denise dennis derek diana diane diego dmitri donald donna dorothy doug douglas ed eduardo edward elena elizabeth
ellen emily emma eric erik erin ethan eugene eva evelyn fatima felix fernando francesco francis francisco frank fred
frederick gabriel gary george gerald giovanni giulia giuseppe gloria grace greg gregory hannah hans harold harry hassan
heather helen henry hiroshi howard hugo hussein ian ibrahim igor ingrid irina isabel isabella ivan jack jacob jacqueline
jacques james jamie jan jane janet janice jason javier jean jeff jeffrey jennifer jeremy jerry jesse jessica jim jimmy
jing joan joao joe joel johann john johnny jon jonathan jorge jose joseph josh joshua joyce juan judith judy julia julie
jun justin karen karl kate katherine kathleen kathryn katie keith kelly ken kenji kenneth kevin kim kimberly klaus kyle
larry lars laura lauren lawrence lei leo li liam linda lisa liu lori louis louise luca lucas lucia lucy luis luke manuel
marc marco marcus margaret maria marie marilyn mario mark marta martha martin mary matt matthew megan mehmet mei melissa
michael michel michelle miguel mike ming mohamed mohammad mohammed monica muhammad mustafa nancy natalia natalie nathan
neha nguyen nicholas nick nicolas nicole nina noah olga oliver olivia omar oscar pablo pamela patricia patrick paul
paula pedro peter philip phillip pierre piotr pooja priya rachel rafael rahul raj rajesh ralph randy ravi raymond
rebecca ricardo richard rick rob robert roberto roger ron ronald roy russell ruth ryan sam samantha samuel sandra sanjay
sara sarah scott sean sergei sergio sharon shirley simon sofia sophia sophie stefan stephanie stephen steve steven sunil
susan takashi tatiana teresa terry theresa thomas tiffany tim timothy tina todd tom tony tyler victor vijay vincent
vladimir walter wang wayne wei william willie wolfgang xin yan yuki yusuf zachary zhang
"""
GIVEN_NAMES = frozenset(_NAMES.split())
